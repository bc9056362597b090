#include "worker/build/build.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/relay/cache_relay.h"
#include "worker/sandbox/runner_protocol.h"

namespace wheelfarm {
namespace {

constexpr const char* kScratchName = "build";
// Long enough for the coordinator to restart.
constexpr absl::Duration kCachePatience = absl::Seconds(10);

// Returns the host's path of the output directory.
absl::StatusOr<fs::path> RunPlan(const AttemptContext& context, const Plan& plan, const std::string& cache_url) {
  ASSIGN_OR_RETURN(const std::unique_ptr<LoggedSandbox> sandbox, LoggedSandbox::Start(context, kScratchName));
  CacheClient cache(cache_url, context.assignment.cache_token(), kCachePatience, context.stop);
  ASSIGN_OR_RETURN(const std::unique_ptr<HttpServer> relay,
                   StartCacheRelay(sandbox->TakeCacheListener(), cache, context.directory));
  for (const Step& step : plan.steps) RETURN_IF_ERROR(sandbox->Run(step, plan.environment));
  if (cache.was_ever_away())
    context.log.Note("the shared cache at " + cache_url + " did not always answer, which cost time");
  return sandbox->output();
}

// The build chose what is in the directory, so a link there could point at the worker's own files.
absl::Status TakeOnlyWheel(const fs::path& directory, const fs::path& destination) {
  std::vector<fs::path> wheels;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, error)) {
    if (entry.path().extension() == ".whl" && fs::is_regular_file(entry.symlink_status(error)))
      wheels.push_back(entry.path());
  }
  if (wheels.size() != 1)
    return BuildFailure(absl::StrCat("the package step left ", wheels.size(), " wheels instead of one"));
  fs::rename(wheels.front(), destination, error);
  if (!error) fs::permissions(destination, fs::perms::owner_read | fs::perms::owner_write, error);
  return error ? SystemError(error.value(), "cannot take the wheel from the sandbox") : absl::OkStatus();
}

}  // namespace

int ParallelJobs(const v1::Machine& machine, const v1::Needs& needs) {
  // The least memory covers Bazel itself and one compile.
  const int64_t by_memory =
      1 + (machine.memory_mb() - needs.memory_mb()) / std::max<int64_t>(1, needs.memory_per_compile_mb());
  return static_cast<int>(std::clamp<int64_t>(by_memory, 1, std::max(1, machine.cores())));
}

absl::Status BuildWheel(const AttemptContext& context, const std::string& cache_url, int jobs,
                        const fs::path& destination) {
  BuildSite site = context.toolchain.site;
  site.source_archive = fs::path(kInputDirectory) / kSourceArchive;
  site.wheel_directory = kOutputDirectory;
  site.cache_url = absl::StrCat("http://127.0.0.1:", kCachePort);
  site.jobs = jobs;
  const Plan plan = MakePlan(context.assignment.spec(), site);
  std::vector<std::string> variables;
  for (const auto& [name, value] : plan.environment) variables.push_back(absl::StrCat(name, "=", value));
  context.log.Note("environment: " + ShellCommand(variables));
  if (!plan.cached)
    context.log.Note("Bazel " + site.bazel_version + " is too old for the shared cache, so nothing is cached");

  ASSIGN_OR_RETURN(const fs::path output, RunPlan(context, plan, cache_url));
  RETURN_IF_ERROR(TakeOnlyWheel(output, destination));
  return RemoveTree(context.directory / kScratchName);
}

}  // namespace wheelfarm
