#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "common/base/process.h"
#include "worker/sandbox/control_groups.h"
#include "worker/sandbox/layout.h"
#include "worker/sandbox/monitors.h"

namespace wheelfarm {

struct SandboxCommand {
  std::vector<std::string> argv;
  // These are added to a small fixed environment. None of the worker's own variables is passed on.
  std::map<std::string, std::string> environment;
  absl::Time deadline = absl::InfiniteFuture();
  absl::Duration max_silence = absl::InfiniteDuration();
  // If this is set, it is called several times a second. An error ends the command.
  std::function<absl::Status()> check;
};

// The sockets that listen on kCachePort and kExecutionPort inside a sandbox. Dropping one closes that port.
struct CacheListeners {
  Fd http;
  Fd grpc;
};

struct SandboxLimits {
  // Without a control group for memory, a MemoryMonitor enforces that limit.
  const ControlGroups* groups = nullptr;
  // For both limits, zero means none.
  int64_t memory_mb = 0;
  // Threads count as processes.
  int64_t processes = 0;
};

// One bubblewrap sandbox, with an unprivileged user, its own processes, a filter on system calls, and no network but
// its own loopback. It ends with the thread that started it. It is not thread-safe.
class Sandbox {
 public:
  // If the sandbox cannot start, the error says what the machine lacks and how to fix that.
  static absl::StatusOr<std::unique_ptr<Sandbox>> Start(const SandboxLayout& layout, const SandboxLimits& limits = {});
  // Starts a sandbox with the file_system() of an earlier one.
  static absl::StatusOr<std::unique_ptr<Sandbox>> Restart(std::vector<std::string> file_system,
                                                          const SandboxLimits& limits);
  // Returns once every process in it has ended.
  ~Sandbox();

  // Runs a command in kWorkDirectory with no input, and returns its exit status. Processes that it leaves running stay.
  // Returns CANCELLED on `stop`, and DEADLINE_EXCEEDED with the cause kLimitExceeded past a time limit. After any error
  // the sandbox cannot be used again.
  absl::StatusOr<int> Run(const SandboxCommand& command, ByteSink output, const CancellationToken& stop);

  // Runs a command as Run does, and appends its output to `output`. Its errors have no cause, since it runs no step.
  absl::StatusOr<int> Capture(const SandboxCommand& command, std::string& output, const CancellationToken& stop);

  // Starts a command with the descriptors `input` and `output`. AwaitExit returns its exit status.
  absl::Status Attach(const SandboxCommand& command, int input, int output);
  // Starts a command in `directory`, with no input and no variables but its own. Once AwaitExit has returned its exit
  // status, every process that it started has ended. No argument or variable may contain a NUL.
  absl::Status StartAction(const SandboxCommand& command, const fs::path& directory, const Fd& output,
                           const Fd& errors);

  // Returns nothing if the command still runs after `timeout`.
  absl::StatusOr<std::optional<int>> AwaitExit(absl::Duration timeout);

  const std::vector<std::string>& file_system() const { return file_system_; }

  // Returns the limits that have been enforced since the last call.
  std::vector<LimitViolation> TakeLimitViolations();

  // Returns the most memory that Run's commands were seen to use at once, without the page cache. It is 0 if the
  // sandbox has no limit on memory, since then nothing measures it.
  int64_t peak_memory_mb() const;

  CacheListeners TakeCacheListeners() { return std::move(cache_listeners_); }

  // Returns the socket that listens on kProxyPort inside. Dropping it closes that port.
  Fd TakeProxyListener() { return std::move(proxy_listener_); }

 private:
  Sandbox() = default;
  absl::Status Launch(const SandboxLimits& limits, bool as_root);

  std::vector<std::string> file_system_;
  std::map<std::string, std::string> environment_;
  std::unique_ptr<ControlGroup> group_;  // Outlives the processes in it.
  std::optional<Process> bubblewrap_;
  std::optional<MemoryMonitor> memory_monitor_;
  Fd control_;
  CacheListeners cache_listeners_;
  Fd proxy_listener_;
};

}  // namespace wheelfarm
