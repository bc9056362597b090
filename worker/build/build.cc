#include "worker/build/build.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/configure.h"
#include "worker/relay/cache_relay.h"
#include "worker/sandbox/runner_protocol.h"

namespace wheelfarm {
namespace {

constexpr const char* kScratchName = "build";
// Long enough for the coordinator to restart.
constexpr absl::Duration kCachePatience = absl::Seconds(10);

using Replacements = std::map<fs::path, fs::path>;

// Returns the patched copies, by the paths of their originals.
absl::StatusOr<Replacements> PatchToolchain(const AttemptContext& context, const std::vector<Step>& steps) {
  Replacements copies;
  if (steps.empty()) return copies;
  ASSIGN_OR_RETURN(std::unique_ptr<LoggedSandbox> sandbox, LoggedSandbox::Start(context, "toolchain"));
  for (const Step& step : steps) RETURN_IF_ERROR(sandbox->Run(step));
  const fs::path output = sandbox->output();
  sandbox.reset();
  std::error_code error;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(output, error)) {
    if (fs::is_regular_file(entry.symlink_status(error)))
      copies["/" / entry.path().lexically_relative(output)] = entry.path();
  }
  return copies;
}

void NoteEnvironment(const Plan& plan, AttemptLog& log) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : plan.environment) variables.push_back(absl::StrCat(name, "=", value));
  log.Note("environment: " + ShellCommand(variables));
}

// Returns the host's path of the output directory.
absl::StatusOr<fs::path> RunPlan(const AttemptContext& context, BuildSite site, const std::string& cache_url) {
  const v1::Spec& spec = context.assignment.spec();
  Plan plan = MakePlan(spec, site);
  ASSIGN_OR_RETURN(const Replacements patched, PatchToolchain(context, plan.toolchain_steps));
  ASSIGN_OR_RETURN(const std::unique_ptr<LoggedSandbox> sandbox, LoggedSandbox::Start(context, kScratchName, patched));
  CacheClient cache(cache_url, context.assignment.cache_token(), kCachePatience, context.stop);
  ASSIGN_OR_RETURN(const std::unique_ptr<HttpServer> relay,
                   StartCacheRelay(sandbox->TakeCacheListener(), cache, context.directory));
  if (!plan.cached)
    context.log.Note("Bazel " + site.bazel_version + " is too old for the shared cache, so nothing is cached");
  for (std::size_t next = 0; next < plan.steps.size(); ++next) {
    const Step step = plan.steps[next];
    std::string output;
    RETURN_IF_ERROR(sandbox->Run(step, plan.environment, step.output == Step::Output::kOnlyLogged ? nullptr : &output));
    if (step.output == Step::Output::kConfiguration) RETURN_IF_ERROR(CompareConfiguration(output, spec, site));
    if (step.output != Step::Output::kCheckout) continue;
    site.checkout = Checkout::Parse(output);
    plan = MakePlan(spec, site);
    NoteEnvironment(plan, context.log);
  }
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

int ParallelJobs(const v1::Machine& machine, const v1::Assignment& assignment) {
  const v1::Needs& needs = assignment.needs();
  const int most = assignment.most_parallel_jobs() > 0 ? std::min(assignment.most_parallel_jobs(), machine.cores())
                                                       : machine.cores();
  // The least memory covers Bazel itself and one compile.
  const int64_t by_memory =
      1 + (machine.memory_mb() - needs.memory_mb()) / std::max<int64_t>(1, needs.memory_per_compile_mb());
  return static_cast<int>(std::clamp<int64_t>(by_memory, 1, std::max(1, most)));
}

absl::Status BuildWheel(const AttemptContext& context, const std::string& cache_url, int jobs,
                        const fs::path& destination) {
  BuildSite site = context.toolchain.site;
  site.cache_url = absl::StrCat("http://127.0.0.1:", kCachePort);
  site.jobs = std::to_string(jobs);
  v1::Progress progress = context.log.progress();
  progress.set_parallel_jobs(jobs);
  context.log.SetProgress(progress);
  ASSIGN_OR_RETURN(const fs::path output, RunPlan(context, site, cache_url));
  RETURN_IF_ERROR(TakeOnlyWheel(output, destination));
  return RemoveTree(context.directory / kScratchName);
}

}  // namespace wheelfarm
