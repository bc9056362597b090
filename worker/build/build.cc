#include "worker/build/build.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <set>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/version.h"
#include "common/recipe/bazel_profile.h"
#include "common/recipe/configure.h"
#include "common/spec/step_times.h"
#include "worker/build/action_times.h"
#include "worker/build/drifted_archives.h"
#include "worker/sandbox/runner_protocol.h"
#include "worker/toolchain/patch.h"
#include "worker/verify/install.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxRemadeArchives = 20;
constexpr const char* kFirstBazelWithDistdir = "0.12";

void RecordCommand(const BuildStep& step, const Environment& environment, v1::BuildRecord& record) {
  v1::PlannedStep& command = *record.add_commands();
  command.set_name(step.name);
  command.mutable_argv()->Assign(step.argv.begin(), step.argv.end());
  record.clear_environment();
  for (const auto& [name, value] : environment) record.add_environment(absl::StrCat(name, "=", value));
}

// The build chose what is in the directory, so a link there could point at the worker's own files.
absl::Status MoveOnlyWheel(const fs::path& directory, const fs::path& destination) {
  std::vector<fs::path> wheels;
  std::error_code error;
  ASSIGN_OR_RETURN(const std::vector<fs::path> paths, ListDirectory(directory));
  for (const fs::path& path : paths) {
    if (path.extension() == ".whl" && fs::is_regular_file(fs::symlink_status(path, error))) wheels.push_back(path);
  }
  if (wheels.size() != 1)
    return BuildFailure(absl::StrCat("the package step left ", wheels.size(), " wheels instead of one"));
  fs::rename(wheels.front(), destination, error);
  if (!error) fs::permissions(destination, fs::perms::owner_read | fs::perms::owner_write, error);
  return error ? SystemError(error.value(), "cannot take the wheel from the sandbox") : absl::OkStatus();
}

absl::Status CheckConfiguration(const std::string& written, const v1::Spec& spec, const ResolvedToolchain& toolchain) {
  const absl::Status compared = CompareConfiguration(written, spec, toolchain);
  if (compared.ok()) return absl::OkStatus();
  const std::string differences(compared.message());
  return WithCause(BuildFailure("configure did not write what the spec asks for: " + differences),
                   {FailureCause::kWrongConfiguration, {differences}});
}

}  // namespace

WheelBuilder::WheelBuilder(const v1::Spec& spec, const ProbedToolchain& toolchain, int parallel_jobs,
                           CacheSession& cache, const LayerClient& layers, SandboxFactory& sandboxes, TaskLog& log,
                           v1::BuildRecord& record, v1::BuildProfile& profile)
    : spec_(spec),
      toolchain_(toolchain),
      cache_(cache),
      layers_(layers),
      sandboxes_(sandboxes),
      log_(log),
      record_(record),
      profile_(profile),
      parallel_jobs_(parallel_jobs),
      resolved_(toolchain.resolved) {
  resolved_.cache_url = absl::StrCat("http://127.0.0.1:", kCachePort);
  resolved_.jobs = std::to_string(parallel_jobs);
  plan_ = MakeBuildPlan(spec_, resolved_);
}

absl::Status WheelBuilder::Build(const fs::path& destination) {
  ASSIGN_OR_RETURN(const fs::path output, RunInSandbox(/*stop_after_fetch=*/false));
  return MoveOnlyWheel(output, destination);
}

absl::StatusOr<fs::path> WheelBuilder::RunInSandbox(bool stop_after_fetch) {
  for (const BuildStep& step : plan_.toolchain_steps) RecordCommand(step, {}, record_);
  ASSIGN_OR_RETURN(const SandboxLayout layout, PatchToolchain(toolchain_.layout, plan_.toolchain_steps, sandboxes_));
  ASSIGN_OR_RETURN(sandbox_, sandboxes_.StartForTaskCode(layout, "build"));
  if (!sandboxes_.options().task_hosts.empty()) RETURN_IF_ERROR(AllowPipIndex());
  fs::path output = sandbox_->layout().output();
  CacheListeners listeners = sandbox_->TakeCacheListeners();
  cache_.StartRelay(std::move(listeners.http));
  execution_listener_ = std::move(listeners.grpc);
  const absl::Status status = RunPlan(stop_after_fetch);
  const int64_t peak_memory_mb = sandbox_->peak_memory_mb();
  sandbox_.reset();
  StopUsingHelpers();
  cache_.CloseRelay();
  if (HasReachedBuildStep(log_.progress())) FillProfile(output, peak_memory_mb);
  RETURN_IF_ERROR(status);
  return output;
}

// This asks the unpatched toolchain, so that a job's patches cannot choose the hosts.
absl::Status WheelBuilder::AllowPipIndex() {
  ASSIGN_OR_RETURN(const std::unique_ptr<StepSandbox> unpatched,
                   sandboxes_.StartForTaskCode(toolchain_.layout, "index"));
  std::string output;
  absl::Status status =
      unpatched->RunUnlogged({resolved_.python, absl::StrCat(kScriptDirectory, "/pip_hosts.py")}, {}, output);
  if (absl::IsInternal(status)) {
    log_.Print("the toolchain's pip did not name its index, so that may have to be added to allowed_hosts");
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(status);
  for (const absl::string_view host : absl::StrSplit(output, '\n')) {
    if (IsHostPattern(host)) sandbox_->AllowHost(std::string(host));
  }
  return status;
}

absl::Status WheelBuilder::RunPlan(bool stop_after_fetch) {
  RepositoryCache downloads(spec_, resolved_, *sandbox_, layers_, log_);
  RETURN_IF_ERROR(downloads.Restore());
  if (!plan_.cached)
    log_.Print("Bazel " + resolved_.bazel_version + " is too old for the shared cache, so nothing is cached");
  for (std::size_t next = 0; next < plan_.steps.size(); ++next) {
    const BuildStep::Output kind = plan_.steps[next].output;
    std::string output;
    RETURN_IF_ERROR(kind == BuildStep::Output::kFetched ? Fetch(next, downloads) : RunStep(plan_.steps[next], output));
    if (kind == BuildStep::Output::kCheckout) RETURN_IF_ERROR(ReplanForCheckout(Checkout::Parse(output)));
    if (kind == BuildStep::Output::kConfiguration) RETURN_IF_ERROR(CheckConfiguration(output, spec_, resolved_));
    if (kind != BuildStep::Output::kFetched) continue;
    RETURN_IF_ERROR(cache_.AwaitOpen());
    if (stop_after_fetch) break;
    RETURN_IF_ERROR(StartUsingHelpers());
  }
  return absl::OkStatus();
}

absl::Status WheelBuilder::StartUsingHelpers() {
  Fd listener = std::move(execution_listener_);
  const int helper_slots = cache_.client().endpoint().helper_slots;
  if (helper_slots == 0) return absl::OkStatus();
  if (!CanExecuteRemotely(spec_, resolved_)) {
    log_.Print("no other worker can help, since that needs Bazel 4 and no --bazel-flag about where actions run");
    return absl::OkStatus();
  }
  const SandboxOptions& options = sandboxes_.options();
  const int jobs = JobsWithHelpers(parallel_jobs_, helper_slots, options.limits.memory_mb);
  ASSIGN_OR_RETURN(execution_, ExecutionRelay::Start(std::move(listener), cache_.client(),
                                                     {parallel_jobs_, jobs, options.directory}));
  sandbox_->AddToProgress([this](v1::Progress& progress) { execution_->AddTo(progress); });
  resolved_.executor_url = absl::StrCat("grpc://127.0.0.1:", kExecutionPort);
  resolved_.remote_jobs = std::to_string(jobs);
  plan_ = MakeBuildPlan(spec_, resolved_);
  return absl::OkStatus();
}

void WheelBuilder::StopUsingHelpers() {
  if (execution_ == nullptr) return;
  v1::Progress progress = log_.progress();
  execution_->AddTo(profile_);
  execution_->AddTo(progress);
  progress.clear_actions_on_helpers();
  log_.SetProgress(progress);
  if (progress.actions_helped() > 0) log_.Print(absl::StrCat("actions that helpers ran: ", progress.actions_helped()));
  if (const std::string why = execution_->first_failure(); !why.empty())
    log_.Print("an action ran on this worker after a helper could not finish it: " + why);
  execution_.reset();
}

absl::Status WheelBuilder::RunStep(const BuildStep& step, std::string& output) {
  RecordCommand(step, plan_.environment, record_);
  return sandbox_->Run(step, plan_.environment, step.output == BuildStep::Output::kOnlyLogged ? nullptr : &output);
}

absl::Status WheelBuilder::ReplanForCheckout(Checkout checkout) {
  const std::vector<std::string> requirements = checkout.requirements;
  resolved_.checkout = std::move(checkout);
  plan_ = MakeBuildPlan(spec_, resolved_);
  std::vector<std::string> variables;
  for (const auto& [name, value] : plan_.environment) variables.push_back(absl::StrCat(name, "=", value));
  log_.Print("environment: " + ShellCommand(variables));
  if (requirements.empty()) return absl::OkStatus();
  return ResolveDependencies(requirements, spec_, toolchain_, sandboxes_, layers_, log_);
}

// The fetch step is run again after each archive that has to be remade from its commit.
absl::Status WheelBuilder::Fetch(std::size_t index, RepositoryCache& downloads) {
  if (PathExists(sandbox_->layout().OnHost(kArchiveDirectory) / "pins")) RETURN_IF_ERROR(UseRemadeArchives());
  for (std::set<std::string> remade;;) {
    std::string output;
    absl::Status status = RunStep(plan_.steps[index], output);
    if (!status.ok() && !IsBuildFailure(status)) return status;
    const bool may_remake = !status.ok() && VersionAtLeast(resolved_.bazel_version, kFirstBazelWithDistdir);
    const std::optional<DriftedArchive> drifted = may_remake ? DriftedArchive::Find(output) : std::nullopt;
    if (!drifted || !remade.insert(drifted->commit).second || remade.size() > kMaxRemadeArchives) {
      status.Update(downloads.Save(status.ok()));
      return status;
    }
    RETURN_IF_ERROR(RunStep(drifted->RemakeStep(), output));
    RETURN_IF_ERROR(UseRemadeArchives());
  }
}

absl::Status WheelBuilder::UseRemadeArchives() {
  resolved_.has_remade_archives = true;
  plan_ = MakeBuildPlan(spec_, resolved_);
  std::string output;
  return RunStep(RepinStep(), output);
}

// The sandbox has ended, so nothing can change Bazel's profile while it is read.
void WheelBuilder::FillProfile(const fs::path& output, int64_t peak_memory_mb) {
  profile_.set_peak_memory_mb(peak_memory_mb);
  const absl::Status status = ReadActionTimes(output / kBazelProfileName, profile_);
  if (!status.ok() && !absl::IsNotFound(status))
    log_.Print("Bazel's profile is not a plain file of at most 1 GB, so the actions' times are unknown");
}

}  // namespace wheelfarm
