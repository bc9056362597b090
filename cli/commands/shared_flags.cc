#include "cli/commands/shared_flags.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <vector>

namespace wheelfarm {

void AddSampleFlag(CLI::App& app, RequestArgs& args) {
  const auto set = [&args] { args["sample"] = {"true"}; };
  app.add_flag_callback("--sample", set, "The sample: a small project with TensorFlow's build interface");
}

void AddPositional(CLI::App& app, const char* name, std::string& value, const char* help) {
  app.add_option(name, value, help)->type_name("")->required();
}

void AddRequestFlag(CLI::App& app, const RequestFlag& flag, RequestArgs& args) {
  const std::string name = flag.name;
  const bool is_single = flag.kind == RequestFlag::kSingle;
  const bool has_positional = !app.get_options([](CLI::Option* option) { return option->get_positional(); }).empty();
  const auto set_one = [&args, name](const std::string& value) { args[name] = {value}; };
  const auto set_all = [&args, name](const std::vector<std::string>& values) { args[name] = values; };
  CLI::Option* option = is_single ? app.add_option_function<std::string>("--" + name, set_one, flag.help)
                                  : app.add_option_function<std::vector<std::string>>("--" + name, set_all, flag.help);
  option->type_name(flag.value_name)->allow_extra_args(!is_single && !has_positional);
}

void AddRequestFlags(CLI::App& app, RequestArgs& args) {
  AddSampleFlag(app, args);
  for (const RequestFlag& flag : kRequestFlags) AddRequestFlag(app, flag, args);
}

void AddFilterFlags(CLI::App& app, RequestArgs& args) {
  AddSampleFlag(app, args);
  for (const RequestFlag& flag : kRequestFlags) {
    if (flag.is_filter) AddRequestFlag(app, flag, args);
  }
}

void AddMachineFlag(CLI::App& app, RequestArgs& args, const char* help) {
  AddRequestFlag(app, {"for", RequestFlag::kRepeated, false, "MACHINE", help}, args);
}

void AddPriorityFlag(CLI::App& app, std::string& priority) {
  app.add_option("--priority", priority, "low, normal or high; repeat a request to change its job's priority")
      ->type_name("LEVEL");
}

void AddDownloadFlags(CLI::App& app, DownloadOptions& download) {
  app.add_option("-o,--output", download.directory, "Where to put the wheel (default: here)")->type_name("DIR");
  app.add_flag("--provenance", download.with_provenance,
               "Also save the wheel's SLSA provenance, which records how it was built");
}

void AddPagingFlags(CLI::App& app, PagingFlags& paging) {
  app.add_option("--limit", paging.limit, "How many to list (default: 50)")->check(CLI::Range(1, 1000));
  app.add_option("--page", paging.page_token, "Go on where the last listing stopped")->type_name("TOKEN");
}

absl::StatusOr<int64_t> ParseJobArgument(const std::string& text) {
  int64_t id = 0;
  if (absl::SimpleAtoi(absl::StripPrefix(absl::StripPrefix(LowerAndTrim(text), "job-"), "#"), &id)) return id;
  return absl::InvalidArgumentError(Quoted(text) + " is not a job id; 'wheelfarm jobs' lists them");
}

}  // namespace wheelfarm
