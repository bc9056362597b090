#include "worker/build/logged_sandbox.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <csignal>

#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/build/output_reader.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kCapturedBytes = 1 << 20;

void AddPipIndex(const std::string& url, std::map<std::string, std::string>& environment) {
  static const RE2 kPlainHttp("http://([^/]+).*");
  if (url.empty()) return;
  environment["PIP_INDEX_URL"] = url;
  if (std::string host; RE2::FullMatch(url, kPlainHttp, &host)) environment["PIP_TRUSTED_HOST"] = host;
}

std::string DescribeExit(int exit_status) {
  if (exit_status == 128 + SIGILL) return "was killed by an illegal instruction";
  if (exit_status > 128) return absl::StrCat("was killed by signal ", exit_status - 128);
  return absl::StrCat("exited with ", exit_status);
}

}  // namespace

LoggedSandbox::LoggedSandbox(const AttemptContext& context, SandboxLayout layout, std::unique_ptr<Sandbox> sandbox)
    : context_(context),
      layout_(std::move(layout)),
      sandbox_(std::move(sandbox)),
      proxy_(sandbox_->TakeProxyListener(), context.setup.config.downloads,
             [&log = context.log](const std::string& line) { log.Note(line); }) {}

absl::StatusOr<std::unique_ptr<LoggedSandbox>> LoggedSandbox::ForPreparing(const AttemptContext& context,
                                                                           const SandboxLayout& layout) {
  const SandboxLimits limits{&context.setup.control_groups, context.assignment.share().memory_mb(),
                             context.setup.config.process_limit};
  ASSIGN_OR_RETURN(std::unique_ptr<Sandbox> sandbox, Sandbox::Start(layout, limits));
  return std::unique_ptr<LoggedSandbox>(new LoggedSandbox(context, layout, std::move(sandbox)));
}

absl::StatusOr<std::unique_ptr<LoggedSandbox>> LoggedSandbox::ForJob(const AttemptContext& context,
                                                                     SandboxLayout layout, const std::string& name) {
  static const RE2 kHost(R"(https?://([^/:]+).*)");
  layout.scratch = context.directory / name;
  layout.input = context.input();
  ASSIGN_OR_RETURN(std::unique_ptr<LoggedSandbox> sandbox, ForPreparing(context, layout));
  sandbox->is_for_job_ = true;
  sandbox->WatchDisk(layout.scratch);
  for (const std::string& host : context.assignment.needs().hosts()) sandbox->Allow(host);
  if (std::string host; RE2::FullMatch(context.setup.config.pip_index_url, kHost, &host)) sandbox->Allow(host);
  return sandbox;
}

absl::Status LoggedSandbox::CheckDisk() const {
  if (!disk_watch_ || !disk_watch_->is_over()) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("the sandbox wrote more than its limit of ", context_.disk_limit_mb(),
                                            " MB; if that is normal, raise disk_limit_mb in the worker's config"));
}

void LoggedSandbox::Remember(const Step& step, const Environment& environment) const {
  worker::FailedStep& last = context_.last_step;
  last.set_name(step.name);
  last.mutable_argv()->Assign(step.argv.begin(), step.argv.end());
  *last.mutable_environment() = {environment.begin(), environment.end()};
  last.mutable_environment()->insert(layout_.environment.begin(), layout_.environment.end());
  last.mutable_file_system()->Assign(sandbox_->file_system().begin(), sandbox_->file_system().end());
  const std::vector<std::string> hosts = proxy_.allowed_hosts();
  last.mutable_allowed_hosts()->Assign(hosts.begin(), hosts.end());
}

absl::Status LoggedSandbox::Ask(const std::vector<std::string>& argv, Environment environment, ByteSink output) {
  ASSIGN_OR_RETURN(const int exit_status,
                   sandbox_->Run({argv, std::move(environment), context_.deadline}, output, context_.stop));
  return exit_status == 0 ? absl::OkStatus()
                          : absl::InternalError(absl::StrCat(ShellCommand(argv), " ", DescribeExit(exit_status)));
}

absl::Status LoggedSandbox::Run(const Step& step, Environment environment, std::string* captured) {
  AttemptLog& log = context_.log;
  const WorkerConfig& config = context_.setup.config;
  log.StartStep(step.name, ShellCommand(step.argv));
  AddPipIndex(config.pip_index_url, environment);
  // To git and pip, localhost is the worker's. To Bazel it is also the cache relay, inside the sandbox.
  if (step.network == NetworkPolicy::kPublicWeb) environment["no_proxy"] = "";
  if (is_for_job_) Remember(step, environment);

  v1::Progress progress = log.progress();
  OutputReader reader;
  const auto take_output = [&](absl::string_view piece) {
    if (captured != nullptr) absl::StrAppend(captured, piece);
    // Answers come first and errors last, so it is the middle that goes.
    if (captured != nullptr && captured->size() > 3 * kCapturedBytes) captured->erase(kCapturedBytes, kCapturedBytes);
    reader.Read(piece, progress);
    log.SetProgress(progress);
    return log.Write(piece);
  };
  proxy_.SetReach(step.network);
  const absl::StatusOr<int> exit_status = sandbox_->Run(
      {step.argv, std::move(environment), context_.deadline, config.silence, [this] { return CheckDisk(); }},
      take_output, context_.stop);
  proxy_.SetReach(NetworkPolicy::kNowhere);
  last_exit_status_ = exit_status.value_or(0);
  for (const std::string& breach : sandbox_->TakeBreaches()) log.Note(breach);

  const std::string subject = absl::StrCat("the ", step.name, " step ");
  if (absl::IsDeadlineExceeded(exit_status.status()) || absl::IsOutOfRange(exit_status.status())) {
    return BuildFailure(absl::StrCat(subject, "was stopped: ", exit_status.status().message()));
  }
  RETURN_IF_ERROR(exit_status.status());
  if (*exit_status == 0) return absl::OkStatus();
  return BuildFailure(absl::StrCat(subject, DescribeExit(*exit_status), ": ", reader.TellingLine()));
}

}  // namespace wheelfarm
