// Runs other programs. No shell is involved, so arguments are passed as they are.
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

struct ProcessOptions {
  // The first element is looked up on PATH if it has no slash.
  std::vector<std::string> argv;
  // Maps the child's descriptors to ours. Descriptors 0 to 2 default to /dev/null, and all others are closed.
  std::map<int, int> descriptors = {};
  bool inherit_environment = true;
};

// A child process. It runs in its own session, so that a terminal's Ctrl-C reaches only its parent. It is not
// thread-safe.
class Process {
 public:
  // Wait returns this if the system discarded the child's status, so that the child is never taken to have succeeded.
  static constexpr int kUnknownExitStatus = 255;

  // Returns NOT_FOUND if there is no such program.
  static absl::StatusOr<Process> Start(const ProcessOptions& command);
  Process(Process&& other) noexcept : pid_(std::exchange(other.pid_, -1)), exit_status_(other.exit_status_) {}
  // Kills the child and its process group if it still runs.
  ~Process();

  // Returns the exit status, or 128 plus the signal's number. Returns nothing if the child still runs after `timeout`.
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

// Waits up to `timeout` until a read would not block, and returns whether it would not.
bool WaitReadable(const Fd& fd, absl::Duration timeout);

// Reads once, up to 64 KiB. Returns an empty string at the end of the stream or on an error.
std::string ReadSome(const Fd& fd);

struct ProcessOutput {
  int exit_status = 0;
  // The child's standard output and standard error, interleaved.
  std::string text;
};

// Runs a program whose output fits in memory. Returns DEADLINE_EXCEEDED if it still runs after `timeout`.
absl::StatusOr<ProcessOutput> RunAndCapture(const std::vector<std::string>& argv, absl::Duration timeout);

// Returns the program's absolute path if it is on PATH, and otherwise an empty path.
fs::path FindProgram(const std::string& name);

// Returns the value of an environment variable, or an empty string if it is unset.
std::string GetEnv(const char* name);

// Returns the top of the tree that the running program belongs to, which is a build's or an installation's.
fs::path InstallDirectory();
// These return that tree's programs, and their data.
fs::path ProgramDirectory();
fs::path DataDirectory();
// Returns the directory of the libraries and helper programs that a package carries, or an empty path outside one. Its
// subdirectory "tools" has a launcher for each helper program.
fs::path BundleDirectory();

}  // namespace wheelfarm
