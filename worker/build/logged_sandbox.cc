#include "worker/build/logged_sandbox.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <csignal>

#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/build/output_reader.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMostCapturedBytes = 1 << 20;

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

LoggedSandbox::LoggedSandbox(const AttemptContext& context, std::unique_ptr<Sandbox> sandbox, fs::path output)
    : context_(context),
      sandbox_(std::move(sandbox)),
      output_(std::move(output)),
      proxy_(sandbox_->TakeProxyListener(), context.config.private_hosts,
             [&log = context.log](const std::string& line) { log.Note(line); }) {}

absl::StatusOr<std::unique_ptr<LoggedSandbox>> LoggedSandbox::Start(const AttemptContext& context,
                                                                    const std::string& name,
                                                                    const std::map<fs::path, fs::path>& replacements) {
  SandboxLayout layout = context.toolchain.layout;
  layout.scratch = context.directory / name;
  layout.replacements = replacements;
  layout.input = context.input();
  ASSIGN_OR_RETURN(std::unique_ptr<Sandbox> sandbox, Sandbox::Start(layout));
  return std::unique_ptr<LoggedSandbox>(new LoggedSandbox(context, std::move(sandbox), layout.output()));
}

absl::Status LoggedSandbox::Run(const Step& step, std::map<std::string, std::string> environment,
                                std::string* captured) {
  AttemptLog& log = context_.log;
  log.StartStep(step.name, ShellCommand(step.argv));
  AddPipIndex(context_.config.pip_index_url, environment);
  // To git and pip, localhost is the worker's. To Bazel it is also the cache relay, inside the sandbox.
  if (step.downloads && step.argv.front() != "bazel") environment["no_proxy"] = "";
  v1::Progress progress = log.progress();
  OutputReader reader;
  const auto take_output = [&](absl::string_view piece) {
    if (captured != nullptr && captured->size() < kMostCapturedBytes) absl::StrAppend(captured, piece);
    reader.Read(piece, progress);
    log.SetProgress(progress);
    return log.Write(piece);
  };
  proxy_.SetOpen(step.downloads);
  const absl::StatusOr<int> exit_status = sandbox_->Run(
      {step.argv, std::move(environment), context_.deadline, context_.config.silence}, take_output, context_.stop);
  proxy_.SetOpen(false);

  const std::string subject = absl::StrCat("the ", step.name, " step ");
  if (absl::IsDeadlineExceeded(exit_status.status()) || absl::IsOutOfRange(exit_status.status())) {
    return BuildFailure(absl::StrCat(subject, "was stopped: ", exit_status.status().message()));
  }
  RETURN_IF_ERROR(exit_status.status());
  if (*exit_status == 0) return absl::OkStatus();
  return BuildFailure(absl::StrCat(subject, DescribeExit(*exit_status), ": ", reader.TellingLine()));
}

}  // namespace wheelfarm
