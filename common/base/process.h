// Other programs. No shell is involved, so arguments stay as they are.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace wheelfarm {

struct Command {
  // The first word is looked up on PATH if it has no slash.
  std::vector<std::string> argv;
  // The child's descriptor -> ours. Unlisted ones of 0 to 2 are /dev/null, and all others are closed.
  std::map<int, int> descriptors = {};
  bool inherit_environment = true;
};

// A child in a session of its own, so that a terminal's Ctrl-C reaches only its parent. Not thread-safe.
class Process {
 public:
  // Stands for the status of a child that the system did not keep, so that it is never taken for a success.
  static constexpr int kUnknownExitStatus = 255;

  // NOT_FOUND if there is no such program.
  static absl::StatusOr<Process> Start(const Command& command);
  Process(Process&& other) noexcept : pid_(std::exchange(other.pid_, -1)), exit_status_(other.exit_status_) {}
  // Kills the child and its process group if it still runs.
  ~Process();

  // The exit status, or 128 plus the signal; nothing if it still runs after `timeout`.
  std::optional<int> Wait(absl::Duration timeout);

  pid_t pid() const { return pid_; }

  // Lets the child outlive this object.
  void Detach() { pid_ = -1; }

 private:
  explicit Process(pid_t pid) : pid_(pid) {}

  pid_t pid_;
  std::optional<int> exit_status_;
};

struct Pipe {
  Fd read_end;
  Fd write_end;
};
absl::StatusOr<Pipe> MakePipe();

// Whether a read would return at once, waiting up to `timeout` for that.
bool WaitReadable(const Fd& fd, absl::Duration timeout);

// One read: up to 64 KiB. Empty at the end of the stream or on an error.
std::string ReadSome(const Fd& fd);

struct Output {
  int exit_status = 0;
  // Standard output and standard error together.
  std::string text;
};

// Runs a program that prints little. DEADLINE_EXCEEDED after `timeout`.
absl::StatusOr<Output> RunAndCapture(const std::vector<std::string>& argv, absl::Duration timeout);

// Where PATH has the program; empty if it does not.
fs::path FindProgram(const std::string& name);

// The value of an environment variable; empty if it is unset.
std::string GetEnv(const char* name);

// The directory of the running program. Its companions are beside it, and its data in ../share/wheelfarm.
fs::path ProgramDirectory();
fs::path DataDirectory();

}  // namespace wheelfarm
