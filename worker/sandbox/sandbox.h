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
#include "worker/sandbox/memory_watch.h"

namespace wheelfarm {

struct SandboxCommand {
  std::vector<std::string> argv;
  // Added to a small fixed environment. Nothing of the worker's own is passed on.
  std::map<std::string, std::string> environment;
  absl::Time deadline = absl::InfiniteFuture();
  absl::Duration max_silence = absl::InfiniteDuration();
  // Called several times a second, if it is set. An error ends the command.
  std::function<absl::Status()> watch;
};

struct SandboxLimits {
  // Without one for memory, that is measured.
  const ControlGroups* groups = nullptr;
  // 0 for no limit.
  int64_t memory_mb = 0;
  // Threads count too. 0 for no limit.
  int64_t processes = 0;
};

// One bubblewrap sandbox: an unprivileged user, its own processes, a filter on system calls, and no network but its
// own loopback. It ends with
// the thread that started it. Not thread-safe.
class Sandbox {
 public:
  // The error names what the machine lacks and how to fix that.
  static absl::StatusOr<std::unique_ptr<Sandbox>> Start(const SandboxLayout& layout, const SandboxLimits& limits = {});
  // Starts one again, from its file_system().
  static absl::StatusOr<std::unique_ptr<Sandbox>> Restart(std::vector<std::string> file_system,
                                                          const SandboxLimits& limits);
  // Returns once every process in it has ended.
  ~Sandbox();

  // Runs a command in kWorkDirectory with no input, and returns its exit status. What it leaves running stays.
  // CANCELLED on `stop` and DEADLINE_EXCEEDED past a limit; after any error the sandbox is of no more use.
  absl::StatusOr<int> Run(const SandboxCommand& command, ByteSink output, const CancellationToken& stop);

  // Runs a command that reads `input` and writes `output` itself. Its exit status is to be had from AwaitExit.
  absl::Status Attach(const SandboxCommand& command, int input, int output);
  // Nothing if it still runs after `timeout`.
  absl::StatusOr<std::optional<int>> AwaitExit(absl::Duration timeout);

  const std::vector<std::string>& file_system() const { return file_system_; }

  // A sentence on each limit that has been enforced since the last call.
  std::vector<std::string> TakeBreaches();

  // What listens on kCachePort and kProxyPort inside. Dropping one shuts that port.
  Fd TakeCacheListener() { return std::move(cache_listener_); }
  Fd TakeProxyListener() { return std::move(proxy_listener_); }

 private:
  Sandbox() = default;
  absl::Status Launch(const SandboxLimits& limits, bool as_root);

  std::vector<std::string> file_system_;
  std::map<std::string, std::string> environment_;
  std::unique_ptr<ControlGroup> group_;  // Outlives the processes in it.
  std::optional<Process> bubblewrap_;
  std::optional<MemoryWatch> memory_watch_;
  Fd control_;
  Fd cache_listener_;
  Fd proxy_listener_;
};

}  // namespace wheelfarm
