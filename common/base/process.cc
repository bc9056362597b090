#include "common/base/process.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "common/base/backoff.h"
#include "common/base/clock.h"
#include "common/base/status.h"

namespace wheelfarm {

absl::StatusOr<Process> Process::Start(const ProcessOptions& command) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  // Each source is first copied above every target, so that placing one descriptor cannot overwrite the next source.
  const int highest = std::max(2, command.descriptors.empty() ? 0 : command.descriptors.rbegin()->first);
  std::vector<Fd> sources;
  for (int target = 0; target <= highest; ++target) {
    if (const auto found = command.descriptors.find(target); found != command.descriptors.end()) {
      sources.emplace_back(fcntl(found->second, F_DUPFD_CLOEXEC, highest + 1));
      if (!sources.back().valid()) return SystemError(errno, "cannot run " + command.argv.front());
      posix_spawn_file_actions_adddup2(&actions, sources.back().get(), target);
    } else {
      posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
    }
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, highest + 1);

  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> arguments = command.argv;
  std::vector<char*> argv(arguments.size() + 1, nullptr);
  std::transform(arguments.begin(), arguments.end(), argv.begin(),
                 [](std::string& argument) { return argument.data(); });
  std::array<char*, 1> no_environment = {nullptr};
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(),
                                 command.inherit_environment ? environ : no_environment.data());
  if (error != 0) return SystemError(error, "cannot run " + command.argv.front());
  return Process(pid);
}

Process::~Process() {
  if (pid_ < 0 || exit_status_) return;
  kill(-pid_, SIGKILL);
  Wait(absl::InfiniteDuration());
}

std::optional<int> Process::Wait(absl::Duration timeout) {
  const absl::Time deadline = SteadyNow() + timeout;
  const Fd ended(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));  // Linux has it from 5.3.
  const Backoff backoff{.first = absl::Milliseconds(1), .max = absl::Milliseconds(50)};
  for (int polls = 1; !exit_status_; ++polls) {
    const absl::Duration pause = backoff.After(polls);
    int status = 0;
    const pid_t waited = waitpid(pid_, &status, WNOHANG);
    if (waited < 0) {
      exit_status_ = kUnknownExitStatus;
    } else if (waited > 0) {
      exit_status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    } else if (SteadyNow() >= deadline) {
      break;
    } else if (ended.valid()) {
      WaitReadable(ended, deadline - SteadyNow() + pause);
    } else {
      absl::SleepFor(pause);
    }
  }
  return exit_status_;
}

absl::StatusOr<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError(errno, "cannot make a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

bool WaitReadable(const Fd& fd, absl::Duration timeout) {
  pollfd request{.fd = fd.get(), .events = POLLIN, .revents = 0};
  const absl::Duration bounded = std::clamp(timeout, absl::ZeroDuration(), absl::Hours(24));
  return TEMP_FAILURE_RETRY(poll(&request, 1, static_cast<int>(absl::ToInt64Milliseconds(bounded)))) > 0;
}

std::string ReadSome(const Fd& fd) {
  std::string bytes(64 << 10, '\0');
  bytes.resize(std::max<ssize_t>(0, TEMP_FAILURE_RETRY(read(fd.get(), bytes.data(), bytes.size()))));
  return bytes;
}

absl::StatusOr<ProcessOutput> RunAndCapture(const std::vector<std::string>& argv, absl::Duration timeout) {
  const absl::Time deadline = SteadyNow() + timeout;
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  const int output = pipe.write_end.get();
  ASSIGN_OR_RETURN(Process process, Process::Start({.argv = argv, .descriptors = {{1, output}, {2, output}}}));
  pipe.write_end.Close();
  std::string text;
  while (SteadyNow() < deadline && WaitReadable(pipe.read_end, deadline - SteadyNow())) {
    const std::string piece = ReadSome(pipe.read_end);
    if (piece.empty()) break;
    text += piece;
  }
  if (const std::optional<int> status = process.Wait(deadline - SteadyNow())) return ProcessOutput{*status, text};
  return absl::DeadlineExceededError(argv.front() + " gave no answer in " + absl::FormatDuration(timeout));
}

fs::path FindProgram(const std::string& name) {
  const std::vector<std::string> directories = absl::StrSplit(GetEnv("PATH"), ':', absl::SkipEmpty());
  for (const std::string& directory : directories) {
    if (const fs::path path = fs::path(directory) / name; access(path.c_str(), X_OK) == 0) return fs::absolute(path);
  }
  return {};
}

std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here changes the environment.
  return value == nullptr ? "" : value;
}

// In a package the program is started through the loader, so /proc/self/exe would name that.
fs::path InstallDirectory() {
  static const fs::path kDirectory = [] {
    std::error_code error;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes the address as a number.
    return fs::weakly_canonical(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), error).parent_path().parent_path();
  }();
  return kDirectory;
}

fs::path ProgramDirectory() { return InstallDirectory() / "bin"; }

fs::path DataDirectory() { return InstallDirectory() / "share" / "wheelfarm"; }

fs::path BundleDirectory() {
  const fs::path directory = InstallDirectory() / "lib" / "wheelfarm";
  return PathExists(directory / "run") ? directory : fs::path();
}

}  // namespace wheelfarm
