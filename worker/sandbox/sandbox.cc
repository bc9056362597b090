#include "worker/sandbox/sandbox.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "common/base/clock.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/sandbox/runner_protocol.h"
#include "worker/sandbox/startup_hints.h"

namespace wheelfarm {
namespace {

absl::Status SandboxDied() {
  return absl::InternalError("the sandbox ended by itself; look in the worker's kernel log for a kill");
}

// The shell joins the groups and then becomes bubblewrap, so nothing starts outside them.
std::vector<std::string> JoinGroupCommand(const ControlGroup* group) {
  if (group == nullptr) return {};
  std::string script;
  for (const fs::path& file : group->MemberFiles())
    absl::StrAppend(&script, "echo $$ >", ShellQuote(file.string()), " && ");
  return {"/bin/sh", "-c", script + R"(exec "$@")", "sh"};
}

std::string EncodeExactly(const std::string& directory, const std::map<std::string, std::string>& environment,
                          const std::vector<std::string>& argv) {
  const absl::string_view end("\0", 1);
  std::string bytes = absl::StrCat(directory, end);
  for (const auto& [name, value] : environment) absl::StrAppend(&bytes, name, "=", value, end);
  absl::StrAppend(&bytes, end);
  for (const std::string& word : argv) absl::StrAppend(&bytes, word, end);
  return bytes;
}

std::string Encode(const SandboxCommand& command, const std::map<std::string, std::string>& common) {
  const std::string proxy = absl::StrCat("http://127.0.0.1:", kProxyPort);
  std::map<std::string, std::string> environment = command.environment;
  environment.insert(common.begin(), common.end());
  environment.insert({{"PATH", kSearchPath},
                      {"HOME", kHomeDirectory},
                      {"USER", "builder"},
                      {"LANG", "C.UTF-8"},
                      {"http_proxy", proxy},
                      {"https_proxy", proxy},
                      {"HTTP_PROXY", proxy},
                      {"HTTPS_PROXY", proxy},
                      {"no_proxy", "localhost,127.0.0.1"}});
  return EncodeExactly(kWorkDirectory, environment, command.argv);
}

// Reads only what is in the pipe now, since a process that the step left running may write to it for ever.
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

absl::StatusOr<std::unique_ptr<Sandbox>> Sandbox::Start(const SandboxLayout& layout, const SandboxLimits& limits) {
  std::unique_ptr<Sandbox> sandbox(new Sandbox());
  ASSIGN_OR_RETURN(sandbox->file_system_, PrepareFileSystem(layout));
  sandbox->environment_ = layout.environment;
  RETURN_IF_ERROR(sandbox->Launch(limits, layout.as_root));
  return sandbox;
}

absl::StatusOr<std::unique_ptr<Sandbox>> Sandbox::Restart(std::vector<std::string> file_system,
                                                          const SandboxLimits& limits) {
  std::unique_ptr<Sandbox> sandbox(new Sandbox());
  sandbox->file_system_ = std::move(file_system);
  RETURN_IF_ERROR(sandbox->Launch(limits, /*as_root=*/false));
  return sandbox;
}

absl::Status Sandbox::Launch(const SandboxLimits& limits, bool as_root) {
  const fs::path program = FindProgram("bwrap");
  if (program.empty()) {
    return absl::InternalError(
        "builds need a sandbox, and bwrap is not on PATH; install it with 'apt install bubblewrap'");
  }
  if (limits.groups != nullptr) {
    ASSIGN_OR_RETURN(group_, limits.groups->Create(limits.memory_mb, limits.processes));
  }
  const char* id = as_root ? "0" : "1000";
  std::vector<std::string> argv = JoinGroupCommand(group_.get());
  argv.insert(argv.end(),
              {program, "--unshare-all", "--unshare-user", "--uid", id, "--gid", id, "--cap-drop", "ALL", "--hostname",
               "sandbox", "--as-pid-1", "--die-with-parent", "--new-session", "--chdir", "/"});
  if (as_root) argv.insert(argv.end(), {"--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER"});
  argv.insert(argv.end(), file_system_.begin(), file_system_.end());
  const bool counted = limits.groups != nullptr && limits.groups->limits_processes();
  argv.insert(argv.end(), {kRunnerPath, std::to_string(counted ? 0 : limits.processes)});

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError(errno, "cannot start a sandbox");
  control_ = Fd(ends[0]);
  Fd runner_end(ends[1]);
  ASSIGN_OR_RETURN(Pipe errors, MakePipe());
  ASSIGN_OR_RETURN(Process bubblewrap,
                   Process::Start({.argv = argv,
                                   .descriptors = {{2, errors.write_end.get()}, {kControlFd, runner_end.get()}},
                                   .inherit_environment = false}));
  bubblewrap_.emplace(std::move(bubblewrap));
  runner_end.Close();
  errors.write_end.Close();

  const Packet hello = WaitReadable(control_, absl::Minutes(2)) ? ReceivePacket(control_.get()) : Packet();
  if (hello.fds.size() != 3) {
    const std::string printed =
        WaitReadable(errors.read_end, absl::Seconds(1)) ? LastLine(ReadSome(errors.read_end)) : "";
    return absl::InternalError(absl::StrCat("the sandbox does not start (",
                                            printed.empty() ? "bwrap gave no reason" : printed, "); ",
                                            StartupHint(printed)));
  }
  if (limits.memory_mb > 0 && (limits.groups == nullptr || !limits.groups->limits_memory()))
    memory_monitor_.emplace(bubblewrap_->pid(), limits.memory_mb);
  cache_listeners_ = {Fd(hello.fds[0]), Fd(hello.fds[2])};
  proxy_listener_ = Fd(hello.fds[1]);
  return absl::OkStatus();
}

std::vector<LimitViolation> Sandbox::TakeLimitViolations() {
  std::vector<LimitViolation> violations;
  if (group_ != nullptr) violations = group_->TakeLimitViolations();
  if (memory_monitor_ && memory_monitor_->TakeViolation())
    violations.push_back(LimitViolation::OutOfMemory("worker", memory_monitor_->max_mb()));
  return violations;
}

int64_t Sandbox::peak_memory_mb() const {
  if (memory_monitor_) return memory_monitor_->peak_mb();
  return group_ == nullptr ? 0 : group_->peak_memory_mb();
}

Sandbox::~Sandbox() {
  memory_monitor_.reset();  // Bubblewrap's id may be another process's once it has been waited for.
  control_.Close();
  if (bubblewrap_)
    bubblewrap_->Wait(absl::Seconds(30));  // It ends after its process 1, which ends after all the others.
}

absl::Status Sandbox::Attach(const SandboxCommand& command, int input, int output) {
  return SendPacket(control_.get(), {Encode(command, environment_), {output, input}}) ? absl::OkStatus()
                                                                                      : SandboxDied();
}

absl::Status Sandbox::StartAction(const SandboxCommand& command, const fs::path& directory, const Fd& output,
                                  const Fd& errors) {
  ASSIGN_OR_RETURN(const Fd input, OpenFile("/dev/null", O_RDONLY));
  const std::string bytes = EncodeExactly(directory, command.environment, command.argv);
  if (SendPacket(control_.get(), {bytes, {output.get(), input.get(), errors.get()}})) return absl::OkStatus();
  return SystemError(errno, "cannot pass the command to its sandbox");
}

absl::StatusOr<std::optional<int>> Sandbox::AwaitExit(absl::Duration timeout) {
  if (!WaitReadable(control_, timeout)) return std::nullopt;
  const Packet reply = ReceivePacket(control_.get());
  if (reply.bytes.empty()) return SandboxDied();
  return static_cast<unsigned char>(reply.bytes.front());
}

absl::StatusOr<int> Sandbox::Run(const SandboxCommand& command, ByteSink output, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  if (!SendPacket(control_.get(), {Encode(command, environment_), {pipe.write_end.get()}})) return SandboxDied();
  pipe.write_end.Close();

  for (absl::Time last_output = SteadyNow(); !stop.cancelled();) {
    std::array<pollfd, 2> events = {{{pipe.read_end.get(), POLLIN, 0}, {control_.get(), POLLIN, 0}}};
    poll(events.data(), events.size(), /*timeout=*/100);
    if (events[1].revents != 0) {
      RETURN_IF_ERROR(Drain(pipe.read_end, output));
      ASSIGN_OR_RETURN(const std::optional<int> exit_status, AwaitExit(absl::ZeroDuration()));
      if (exit_status) return *exit_status;
    }
    const absl::Time now = SteadyNow();
    if (events[0].revents != 0) {
      const std::string piece = ReadSome(pipe.read_end);
      if (piece.empty()) pipe.read_end.Close();
      RETURN_IF_ERROR(output(piece));
      last_output = now;
    }
    if (group_ != nullptr) group_->SampleMemory(now);
    if (command.check) RETURN_IF_ERROR(command.check());
    if (now > command.deadline)
      return LimitExceeded(absl::StatusCode::kDeadlineExceeded, "the attempt ran out of time", "", "wall_seconds");
    if (now - last_output > command.max_silence) {
      return LimitExceeded(absl::StatusCode::kDeadlineExceeded,
                           "it printed nothing for " + absl::FormatDuration(command.max_silence), "if that is normal, ",
                           "silence_seconds");
    }
  }
  return absl::CancelledError("stopped");
}

absl::StatusOr<int> Sandbox::Capture(const SandboxCommand& command, std::string& output,
                                     const CancellationToken& stop) {
  const auto append = [&](absl::string_view piece) {
    absl::StrAppend(&output, piece);
    return absl::OkStatus();
  };
  const absl::StatusOr<int> exit_status = Run(command, append, stop);
  if (exit_status.ok()) return *exit_status;
  return absl::Status(exit_status.status().code(), exit_status.status().message());
}

}  // namespace wheelfarm
