#include "worker/debug_shell.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <poll.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <iostream>
#include <set>

#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/local_store/failed_attempts.h"
#include "worker/proxy/download_proxy.h"
#include "worker/sandbox/sandbox.h"

namespace wheelfarm {
namespace {

constexpr int kShellPollMs = 50;

absl::StatusOr<FailedAttempt> FindFailed(const WorkerSetup& setup, int64_t job_id) {
  std::vector<FailedAttempt> attempts = FailedAttempt::List(setup.work_directory);
  std::set<int64_t> others;
  for (auto attempt = attempts.rbegin(); attempt != attempts.rend(); ++attempt) {
    if (attempt->job_id == job_id) return std::move(*attempt);
    others.insert(attempt->job_id);
  }
  return absl::InvalidArgumentError(absl::StrCat(setup.work_directory.parent_path().string(),
                                                 " has no failed attempt of job ", job_id,
                                                 others.empty() ? "" : ", only of " + absl::StrJoin(others, ", "),
                                                 "; 'wheelfarm status ", job_id, "' names its worker"));
}

absl::StatusOr<int> AwaitCommand(Sandbox& sandbox, const CancellationToken& stop,
                                 absl::FunctionRef<absl::Status()> forward_io) {
  while (!stop.cancelled()) {
    RETURN_IF_ERROR(forward_io());
    ASSIGN_OR_RETURN(const std::optional<int> exit_status, sandbox.AwaitExit(absl::ZeroDuration()));
    if (exit_status) return *exit_status;
  }
  return absl::CancelledError("interrupted");
}

// The sandbox gets a terminal of its own: with the user's, its code could type into the user's shell.
absl::StatusOr<int> RunOnTerminal(Sandbox& sandbox, const SandboxCommand& command, const CancellationToken& stop) {
  termios saved{};
  std::array<int, 2> ends{};
  if (tcgetattr(STDIN_FILENO, &saved) != 0 || openpty(ends.data(), &ends[1], nullptr, &saved, nullptr) != 0) {
    return SystemError(errno, "cannot open a terminal");
  }
  const Fd outer(ends[0]);
  const Fd inner(ends[1]);
  const Fd input(dup(STDIN_FILENO));
  const Fd output(dup(STDOUT_FILENO));
  termios raw = saved;
  cfmakeraw(&raw);
  tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
  const absl::Cleanup restore = [&] { tcsetattr(STDIN_FILENO, TCSADRAIN, &saved); };
  const auto forward_io = [&] {
    if (winsize size{}; ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0) ioctl(outer.get(), TIOCSWINSZ, &size);
    std::array<pollfd, 2> events = {{{input.get(), POLLIN, 0}, {outer.get(), POLLIN, 0}}};
    poll(events.data(), events.size(), kShellPollMs);
    if ((events[0].revents & (POLLHUP | POLLERR)) != 0) return absl::CancelledError("the terminal has gone");
    if (events[0].revents != 0) WriteAll(outer, ReadSome(input)).IgnoreError();
    if (events[1].revents != 0) WriteAll(output, ReadSome(outer)).IgnoreError();
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(sandbox.Attach(command, inner.get(), inner.get()));
  absl::StatusOr<int> exit_status = AwaitCommand(sandbox, stop, forward_io);
  for (int i = 0; i < 64 && WaitReadable(outer, absl::Milliseconds(kShellPollMs)); ++i)
    WriteAll(output, ReadSome(outer)).IgnoreError();
  return exit_status;
}

}  // namespace

absl::StatusOr<int> OpenShell(const WorkerSetup& setup, int64_t job_id, std::vector<std::string> argv,
                              const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const FailedAttempt attempt, FindFailed(setup, job_id));
  ASSIGN_OR_RETURN(const Fd pin, attempt.Pin());
  const worker::FailedStep& step = attempt.step;
  std::vector<std::optional<LocalStore::Item>> layers;
  for (const std::string& digest : step.layers()) {
    if (!layers.emplace_back(setup.store.Acquire(digest))) {
      return absl::InternalError(
          "the worker has evicted that job's toolchain; build it again, and raise store_mb if this recurs");
    }
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Sandbox> sandbox,
                   Sandbox::Restart({step.file_system().begin(), step.file_system().end()},
                                    {.processes = setup.config.process_limit}));
  sandbox->TakeCacheListeners();
  DownloadPolicy policy = setup.config.downloads;
  policy.allowed_hosts.insert(policy.allowed_hosts.end(), step.allowed_hosts().begin(), step.allowed_hosts().end());
  DownloadProxy proxy(sandbox->TakeProxyListener(), policy,
                      [](const std::string& line) { std::cerr << line + "\r\n"; });
  proxy.SetPolicy(NetworkPolicy::kAllowedHosts);

  SandboxCommand command{.argv = std::move(argv),
                         .environment = {step.environment().begin(), step.environment().end()}};
  if (command.argv.empty()) {
    std::cerr << "The sandbox of job " << job_id << ", which ended in its " << step.name()
              << " step. To run that again: eval \"$FAILED_STEP\"\n";
    command.argv = {"/bin/sh", "-c", "exec \"$(command -v bash || echo sh)\""};
    command.environment["PROMPT_COMMAND"] = absl::StrCat("PS1='job ", job_id, R"( \w$ ')");
  }
  command.environment["FAILED_STEP"] = ShellCommand({step.argv().begin(), step.argv().end()});
  command.environment["TERM"] = GetEnv("TERM");
  if (isatty(STDIN_FILENO) == 1) return RunOnTerminal(*sandbox, command, stop);
  ASSIGN_OR_RETURN(Pipe output, MakePipe());
  RETURN_IF_ERROR(sandbox->Attach(command, STDIN_FILENO, output.write_end.get()));
  const auto forward_io = [&] {
    if (WaitReadable(output.read_end, absl::Milliseconds(kShellPollMs)))
      std::cout << ReadSome(output.read_end) << std::flush;
    return std::cout ? absl::OkStatus() : absl::CancelledError("the output has no reader");
  };
  absl::StatusOr<int> exit_status = AwaitCommand(*sandbox, stop, forward_io);
  forward_io().IgnoreError();  // One read takes all that a pipe holds.
  return exit_status;
}

}  // namespace wheelfarm
