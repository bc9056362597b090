#include "worker/sandbox/sandbox.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/sandbox/runner_protocol.h"

namespace wheelfarm {
namespace {

absl::Status ExplainFailedStart(const std::string& bubblewrap_says) {
  const bool mount =
      absl::StrContains(bubblewrap_says, "source path") || absl::StrContains(bubblewrap_says, "Can't mkdir");
  return absl::InternalError(absl::StrCat(
      "the sandbox does not start (", bubblewrap_says.empty() ? "bwrap gave no reason" : bubblewrap_says, "); ",
      mount ? "check the toolchain's paths, and that wheelfarm-step-runner is beside wheelfarm-worker"
            : "allow this user to make user namespaces, as docs/running-a-farm.md describes"));
}

std::string Encode(const SandboxCommand& command) {
  const std::string proxy = absl::StrCat("http://127.0.0.1:", kProxyPort);
  std::map<std::string, std::string> environment = command.environment;
  environment.insert({{"PATH", kSearchPath},
                      {"HOME", kHomeDirectory},
                      {"USER", "builder"},
                      {"LANG", "C.UTF-8"},
                      {"http_proxy", proxy},
                      {"https_proxy", proxy},
                      {"HTTP_PROXY", proxy},
                      {"HTTPS_PROXY", proxy},
                      {"no_proxy", "localhost,127.0.0.1"}});
  const absl::string_view end("\0", 1);
  std::string bytes = absl::StrCat(kWorkDirectory, end);
  for (const auto& [name, value] : environment) absl::StrAppend(&bytes, name, "=", value, end);
  absl::StrAppend(&bytes, end);
  for (const std::string& word : command.argv) absl::StrAppend(&bytes, word, end);
  return bytes;
}

// Only what is there now: something that the step left running may hold the pipe, and write to it, for ever.
absl::Status Drain(const Fd& pipe, ByteSink output) {
  int waiting = 0;
  if (!pipe.valid() || ioctl(pipe.get(), FIONREAD, &waiting) != 0) return absl::OkStatus();
  while (waiting > 0) {
    const std::string piece = ReadSome(pipe);
    if (piece.empty()) break;
    waiting -= static_cast<int>(piece.size());
    RETURN_IF_ERROR(output(piece));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Sandbox>> Sandbox::Start(const SandboxLayout& layout) {
  ASSIGN_OR_RETURN(const std::vector<std::string> file_system, PrepareFileSystem(layout));
  std::vector<std::string> argv = {"bwrap",   "--unshare-all", "--unshare-user",    "--uid",         "1000",
                                   "--gid",   "1000",          "--cap-drop",        "ALL",           "--hostname",
                                   "sandbox", "--as-pid-1",    "--die-with-parent", "--new-session", "--chdir",
                                   "/"};
  argv.insert(argv.end(), file_system.begin(), file_system.end());
  argv.emplace_back(kRunnerPath);

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError(errno, "cannot start a sandbox");
  Fd control(ends[0]);
  Fd runner_end(ends[1]);
  ASSIGN_OR_RETURN(Pipe errors, MakePipe());
  absl::StatusOr<Process> bubblewrap =
      Process::Start({.argv = argv,
                      .descriptors = {{2, errors.write_end.get()}, {kControlFd, runner_end.get()}},
                      .inherit_environment = false});
  if (absl::IsNotFound(bubblewrap.status())) {
    return absl::InternalError(
        "builds need a sandbox, and bwrap is not on PATH; install it with 'apt install bubblewrap'");
  }
  RETURN_IF_ERROR(bubblewrap.status());
  runner_end.Close();
  errors.write_end.Close();

  auto sandbox = std::make_unique<Sandbox>(*std::move(bubblewrap), std::move(control));
  const Packet hello =
      WaitReadable(sandbox->control_, absl::Minutes(2)) ? ReceivePacket(sandbox->control_.get()) : Packet();
  if (hello.fds.size() != 2) {
    return ExplainFailedStart(WaitReadable(errors.read_end, absl::Seconds(1)) ? LastLine(ReadSome(errors.read_end))
                                                                              : "");
  }
  sandbox->cache_listener_ = Fd(hello.fds[0]);
  sandbox->proxy_listener_ = Fd(hello.fds[1]);
  return sandbox;
}

Sandbox::~Sandbox() {
  control_.Close();
  bubblewrap_.Wait(absl::Seconds(30));  // It ends after its process 1, which ends after all the others.
}

absl::StatusOr<int> Sandbox::Run(const SandboxCommand& command, ByteSink output, const StopFlag& stop) {
  absl::Status died = absl::InternalError("the sandbox ended by itself; look in the worker's kernel log for a kill");
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  if (!SendPacket(control_.get(), {Encode(command), {pipe.write_end.get()}})) return died;
  pipe.write_end.Close();

  for (absl::Time last_output = absl::Now(); !stop.raised();) {
    std::array<pollfd, 2> events = {{{pipe.read_end.get(), POLLIN, 0}, {control_.get(), POLLIN, 0}}};
    poll(events.data(), events.size(), /*timeout=*/100);
    if (events[1].revents != 0) {
      RETURN_IF_ERROR(Drain(pipe.read_end, output));
      const Packet reply = ReceivePacket(control_.get());
      if (reply.bytes.empty()) return died;
      return static_cast<unsigned char>(reply.bytes.front());
    }
    const absl::Time now = absl::Now();
    if (events[0].revents != 0) {
      const std::string piece = ReadSome(pipe.read_end);
      if (piece.empty()) pipe.read_end.Close();
      RETURN_IF_ERROR(output(piece));
      last_output = now;
    }
    if (now > command.deadline) {
      return absl::DeadlineExceededError("the attempt ran out of time; raise wall_seconds in the worker's config");
    }
    if (now - last_output > command.longest_silence) {
      return absl::DeadlineExceededError(
          absl::StrCat("it printed nothing for ", absl::FormatDuration(command.longest_silence),
                       "; if that is normal, raise silence_seconds in the worker's config"));
    }
  }
  return absl::CancelledError("stopped");
}

}  // namespace wheelfarm
