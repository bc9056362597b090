#include "worker/steps/step_sandbox.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <csignal>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/url.h"
#include "worker/steps/output_reader.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kCapturedBytes = 1 << 20;

void AddPipIndex(const std::string& index_url, Environment& environment) {
  const std::optional<Url> url = Url::Parse(index_url);
  if (!url) return;
  environment["PIP_INDEX_URL"] = index_url;
  if (!url->is_https) environment["PIP_TRUSTED_HOST"] = std::string(absl::StripSuffix(url->address.ToString(), ":80"));
}

std::string DescribeExit(int exit_status) {
  if (exit_status == 128 + SIGILL) return "was killed by an illegal instruction";
  if (exit_status > 128) return absl::StrCat("was killed by signal ", exit_status - 128);
  return absl::StrCat("exited with ", exit_status);
}

}  // namespace

absl::StatusOr<std::unique_ptr<StepSandbox>> SandboxFactory::StartForTools(const SandboxLayout& layout) const {
  ASSIGN_OR_RETURN(std::unique_ptr<Sandbox> sandbox, Sandbox::Start(layout, options_.limits));
  return std::unique_ptr<StepSandbox>(new StepSandbox(options_, task_, layout, std::move(sandbox)));
}

absl::StatusOr<std::unique_ptr<StepSandbox>> SandboxFactory::StartForTaskCode(SandboxLayout layout,
                                                                              const std::string& name) {
  layout.scratch = options_.directory / name;
  layout.input = options_.input();
  ASSIGN_OR_RETURN(std::unique_ptr<StepSandbox> sandbox, StartForTools(layout));
  sandbox->last_step_ = &last_step_;
  sandbox->LimitDiskUse(layout.scratch);
  for (const std::string& host : options_.task_hosts) sandbox->AllowHost(host);
  if (const std::optional<Url> index = Url::Parse(options_.pip_index_url))
    sandbox->AllowHost(absl::AsciiStrToLower(index->address.host));
  return sandbox;
}

StepSandbox::StepSandbox(const SandboxOptions& options, const TaskControl& task, SandboxLayout layout,
                         std::unique_ptr<Sandbox> sandbox)
    : options_(options),
      task_(task),
      layout_(std::move(layout)),
      sandbox_(std::move(sandbox)),
      proxy_(sandbox_->TakeProxyListener(), options.downloads,
             [&log = task.log](const std::string& line) { log.Print(line); }) {}

absl::Status StepSandbox::CheckDisk() const {
  if (!disk_monitor_ || !disk_monitor_->is_over()) return absl::OkStatus();
  return LimitExceeded(absl::StatusCode::kOutOfRange,
                       absl::StrCat("the sandbox wrote more than its limit of ", options_.disk_limit_mb, " MB"),
                       "if that is normal, ", "disk_limit_mb");
}

void StepSandbox::SaveAsLastStep(const BuildStep& step, const Environment& environment) const {
  worker::FailedStep& last = *last_step_;
  last.set_name(step.name);
  last.mutable_argv()->Assign(step.argv.begin(), step.argv.end());
  *last.mutable_environment() = {environment.begin(), environment.end()};
  last.mutable_environment()->insert(layout_.environment.begin(), layout_.environment.end());
  last.mutable_file_system()->Assign(sandbox_->file_system().begin(), sandbox_->file_system().end());
  const std::vector<std::string> hosts = proxy_.allowed_hosts();
  last.mutable_allowed_hosts()->Assign(hosts.begin(), hosts.end());
}

absl::Status StepSandbox::RunUnlogged(const std::vector<std::string>& argv, Environment environment,
                                      std::string& output) {
  ASSIGN_OR_RETURN(const int exit_status,
                   sandbox_->Capture({argv, std::move(environment), task_.deadline}, output, task_.stop));
  return exit_status == 0 ? absl::OkStatus()
                          : absl::InternalError(absl::StrCat(ShellCommand(argv), " ", DescribeExit(exit_status)));
}

absl::Status StepSandbox::Run(const BuildStep& step, Environment environment, std::string* captured) {
  TaskLog& log = task_.log;
  log.StartStep(step.name, ShellCommand(step.argv));
  AddPipIndex(options_.pip_index_url, environment);
  // To git and pip, localhost is the worker's machine. To Bazel it is also the cache relay, inside the sandbox.
  if (step.network == NetworkPolicy::kPublicWeb) environment["no_proxy"] = "";
  if (last_step_ != nullptr) SaveAsLastStep(step, environment);

  v1::Progress progress = log.progress();
  OutputReader reader;
  const auto on_output = [&](absl::string_view piece) {
    if (captured != nullptr) absl::StrAppend(captured, piece);
    // Results come first and errors last, so the middle is dropped.
    if (captured != nullptr && captured->size() > 3 * kCapturedBytes) captured->erase(kCapturedBytes, kCapturedBytes);
    reader.Read(piece, progress);
    if (add_to_progress_) add_to_progress_(progress);
    log.SetProgress(progress);
    return log.Write(piece);
  };
  proxy_.SetPolicy(step.network);
  const absl::StatusOr<int> exit_status = sandbox_->Run(
      {step.argv, std::move(environment), task_.deadline, options_.max_silence, [this] { return CheckDisk(); }},
      on_output, task_.stop);
  proxy_.SetPolicy(NetworkPolicy::kNoNetwork);
  last_exit_ = exit_status.ok() ? Exit{*exit_status, reader.ErrorSummary()} : Exit();
  for (const LimitViolation& violation : sandbox_->TakeLimitViolations()) {
    log.Print(violation.message);
    log.AddCause(violation.cause);
  }

  const std::string subject = absl::StrCat("the ", step.name, " step ");
  if (std::optional<FailureCause> limit = FindCause(exit_status.status(), FailureCause::kLimitExceeded)) {
    limit->details.push_back(step.name);
    return WithCause(BuildFailure(absl::StrCat(subject, "was stopped: ", exit_status.status().message())), *limit);
  }
  RETURN_IF_ERROR(exit_status.status());
  if (*exit_status == 0) return absl::OkStatus();
  absl::Status failure = BuildFailure(absl::StrCat(subject, DescribeExit(*exit_status), ": ", last_exit_.error_line));
  if (*exit_status == 128 + SIGKILL) return WithCause(failure, {FailureCause::kKilled, {step.name}});
  return *exit_status == 128 + SIGILL ? WithCause(failure, {FailureCause::kIllegalInstruction}) : failure;
}

}  // namespace wheelfarm
