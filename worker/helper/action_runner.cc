#include "worker/helper/action_runner.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/status.h"
#include "common/recipe/sandbox_paths.h"

namespace wheelfarm {
namespace {

// A command must fit in one packet to the sandbox.
constexpr int64_t kMaxCommandBytes = 200 << 10;
// Each output is an open file until it has been uploaded.
constexpr std::size_t kMaxOutputs = 100;
// A sparse file takes no disk, and could take hours to hash.
constexpr int64_t kMaxOutputBytes = int64_t{4} << 30;

std::vector<std::string> OutputsOf(const bazel::Command& command) {
  const auto& paths = command.output_paths().empty() ? command.output_files() : command.output_paths();
  return {paths.begin(), paths.end()};
}

absl::StatusOr<SandboxCommand> ToSandboxCommand(const bazel::Command& command) {
  // Bazel asks for none of these in a compile, and runs such an action itself once it is refused.
  if (!command.working_directory().empty() || !command.output_directories().empty() ||
      OutputsOf(command).size() > kMaxOutputs)
    return absl::UnimplementedError("helpers run only actions that write a few files, from the root of their inputs");
  SandboxCommand run{.argv = {command.arguments().begin(), command.arguments().end()}};
  bool has_nul = absl::c_any_of(run.argv, [](const std::string& word) { return absl::StrContains(word, '\0'); });
  for (const bazel::Command::Variable& variable : command.environment_variables()) {
    has_nul = has_nul || absl::StrContains(variable.name() + variable.value(), '\0');
    run.environment[variable.name()] = variable.value();
  }
  if (run.argv.empty() || has_nul) return absl::InvalidArgumentError("the command is empty, or contains a NUL");
  return run;
}

// Adds the file to `uploads`, and returns its digest.
absl::StatusOr<bazel::Digest> AddUpload(Fd file, std::vector<ReapiClient::Upload>& uploads,
                                        const CancellationToken& stop) {
  int64_t free_bytes = kMaxOutputBytes;
  for (const ReapiClient::Upload& earlier : uploads) free_bytes -= earlier.digest.size_bytes();
  ASSIGN_OR_RETURN(const int64_t size_bytes, FileSize(file));
  if (size_bytes > free_bytes) return absl::ResourceExhaustedError("the action's outputs are over the limit of 4 GiB");
  if (lseek(file.get(), 0, SEEK_SET) != 0) return SystemError(errno, "cannot read an output");
  Sha256 hash;
  RETURN_IF_ERROR(ReadAndHash(file, hash, [&](absl::string_view) {
    return stop.cancelled() ? absl::CancelledError("stopped") : absl::OkStatus();
  }));
  bazel::Digest digest;
  digest.set_size_bytes(hash.size_bytes());
  digest.set_hash(hash.FinishHex());
  uploads.push_back({.digest = digest, .file = std::move(file)});
  return digest;
}

}  // namespace

ActionRunner::ActionRunner(Options options, ReapiClient& cache, InputCache& inputs)
    : options_(std::move(options)),
      cache_(cache),
      inputs_(inputs),
      tree_(inputs, options_.layout.OnHost(kWorkDirectory)) {}

v1::FinishActionRequest ActionRunner::Run(const v1::ActionLease& lease, const CancellationToken& stop) {
  ran_out_of_memory_ = false;
  absl::StatusOr<bazel::ActionResult> result = Execute(lease, stop);
  v1::FinishActionRequest report;
  report.set_lease_id(lease.id());
  report.set_out_of_memory(ran_out_of_memory_);
  *report.mutable_response()->mutable_status() = ToStatusMessage(result.status());
  if (result.ok()) *report.mutable_response()->mutable_result() = *std::move(result);
  return report;
}

absl::StatusOr<bazel::ActionResult> ActionRunner::Execute(const v1::ActionLease& lease, const CancellationToken& stop) {
  RETURN_IF_ERROR(options_.check());
  bazel::ActionResult result;
  bazel::ExecutedActionMetadata& times = *result.mutable_execution_metadata();
  *times.mutable_worker_start_timestamp() = ToTimestamp(absl::Now());
  ASSIGN_OR_RETURN(const bazel::Command command, ReadCommand(lease.action().command_digest(), stop));
  ASSIGN_OR_RETURN(const SandboxCommand run, ToSandboxCommand(command));
  ASSIGN_OR_RETURN(const auto inputs, inputs_.Load(lease.action().input_root_digest(), stop));
  RETURN_IF_ERROR(PrepareSandbox(lease.memory_mb()));
  RETURN_IF_ERROR(tree_.Update(inputs));
  for (const std::string& path : OutputsOf(command)) RETURN_IF_ERROR(tree_.MakeParents(path));
  // These two files are in the scratch directory so that they count against the limit on disk.
  ASSIGN_OR_RETURN(Fd output, OpenFile(options_.layout.scratch / "stdout", O_RDWR | O_CREAT | O_TRUNC));
  ASSIGN_OR_RETURN(Fd errors, OpenFile(options_.layout.scratch / "stderr", O_RDWR | O_CREAT | O_TRUNC));

  *times.mutable_execution_start_timestamp() = ToTimestamp(absl::Now());
  const absl::Duration timeout = absl::Seconds(lease.action().timeout().seconds());
  const absl::Status started = sandbox_->StartAction(run, kWorkDirectory, output, errors);
  const absl::StatusOr<int> exit_code =
      started.ok()
          ? AwaitExit(timeout > absl::ZeroDuration() ? std::min(timeout, options_.max_duration) : options_.max_duration,
                      stop)
          : started;
  *times.mutable_execution_completed_timestamp() = ToTimestamp(absl::Now());
  const std::vector<LimitViolation> violations = sandbox_->TakeLimitViolations();
  if (!exit_code.ok()) sandbox_.reset();
  if (!violations.empty()) {
    ran_out_of_memory_ = violations.front().cause.kind == FailureCause::kOutOfMemory;
    return absl::ResourceExhaustedError(violations.front().message);
  }
  RETURN_IF_ERROR(exit_code.status());

  result.set_exit_code(*exit_code);
  std::vector<ReapiClient::Upload> uploads;
  ASSIGN_OR_RETURN(*result.mutable_stdout_digest(), AddUpload(std::move(output), uploads, stop));
  ASSIGN_OR_RETURN(*result.mutable_stderr_digest(), AddUpload(std::move(errors), uploads, stop));
  if (*exit_code == 0) RETURN_IF_ERROR(CollectOutputs(command, result, uploads, stop));
  RETURN_IF_ERROR(cache_.WriteBlobs(uploads, stop));
  *times.mutable_worker_completed_timestamp() = ToTimestamp(absl::Now());
  return result;
}

absl::StatusOr<bazel::Command> ActionRunner::ReadCommand(const bazel::Digest& digest, const CancellationToken& stop) {
  if (digest.size_bytes() > kMaxCommandBytes)
    return absl::InvalidArgumentError("the command is over the limit of 200 KiB");
  std::string bytes;
  const auto append = [&](const bazel::Digest&, absl::string_view piece, bool) {
    absl::StrAppend(&bytes, piece);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(cache_.ReadBlobs({digest}, append, stop));
  bazel::Command command;
  if (!command.ParseFromString(bytes)) return absl::InvalidArgumentError("the command is malformed");
  return command;
}

absl::Status ActionRunner::PrepareSandbox(int64_t memory_mb) {
  if (sandbox_ != nullptr && sandbox_memory_mb_ == memory_mb) {
    for (const fs::path& left : ListOrEmpty(options_.layout.OnHost("/tmp"))) {
      if (!absl::c_linear_search(mount_points_in_tmp_, left)) RETURN_IF_ERROR(RemoveTree(left));
    }
    return absl::OkStatus();
  }
  sandbox_.reset();
  // Starting a sandbox writes to its scratch directory, where an earlier action may have left links.
  RETURN_IF_ERROR(RemoveTree(options_.layout.scratch));
  SandboxLimits limits = options_.limits;
  sandbox_memory_mb_ = limits.memory_mb = memory_mb;
  ASSIGN_OR_RETURN(sandbox_, Sandbox::Start(options_.layout, limits));
  mount_points_in_tmp_ = ListOrEmpty(options_.layout.OnHost("/tmp"));
  sandbox_->TakeCacheListeners();
  sandbox_->TakeProxyListener();
  return absl::OkStatus();
}

absl::StatusOr<int> ActionRunner::AwaitExit(absl::Duration timeout, const CancellationToken& stop) {
  for (const absl::Time deadline = SteadyNow() + timeout; !stop.cancelled();) {
    ASSIGN_OR_RETURN(const std::optional<int> exit_status, sandbox_->AwaitExit(absl::Milliseconds(100)));
    if (exit_status) return *exit_status;
    RETURN_IF_ERROR(options_.check());
    if (SteadyNow() > deadline)
      return absl::DeadlineExceededError("the action ran for " + absl::FormatDuration(timeout));
  }
  return absl::CancelledError("stopped");
}

// An output that is absent would fail the whole build, so here it is an error, and the build's own worker tries.
absl::Status ActionRunner::CollectOutputs(const bazel::Command& command, bazel::ActionResult& result,
                                          std::vector<ReapiClient::Upload>& uploads,
                                          const CancellationToken& stop) const {
  for (const std::string& path : OutputsOf(command)) {
    ASSIGN_OR_RETURN(Fd file, tree_.OpenOutput(path));
    struct stat info {};
    bazel::OutputFile& output = *result.add_output_files();
    output.set_path(path);
    output.set_is_executable(fstat(file.get(), &info) == 0 && (info.st_mode & S_IXUSR) != 0);
    ASSIGN_OR_RETURN(*output.mutable_digest(), AddUpload(std::move(file), uploads, stop));
  }
  return absl::OkStatus();
}

}  // namespace wheelfarm
