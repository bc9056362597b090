#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/base/process.h"
#include "common/base/stop_flag.h"
#include "worker/sandbox/layout.h"

namespace wheelfarm {

struct SandboxCommand {
  std::vector<std::string> argv;
  // Added to a small fixed environment. Nothing of the worker's own is passed on.
  std::map<std::string, std::string> environment;
  absl::Time deadline = absl::InfiniteFuture();
  absl::Duration longest_silence = absl::InfiniteDuration();
};

// One bubblewrap sandbox: an unprivileged user, its own processes, and no network but its own loopback. It ends with
// the thread that started it. Not thread-safe.
class Sandbox {
 public:
  // The error names what the machine lacks and how to fix that.
  static absl::StatusOr<std::unique_ptr<Sandbox>> Start(const SandboxLayout& layout);
  Sandbox(Process bubblewrap, Fd control) : bubblewrap_(std::move(bubblewrap)), control_(std::move(control)) {}
  // Returns once every process in it has ended.
  ~Sandbox();

  // Runs a command in kWorkDirectory with no input, and returns its exit status. What it leaves running stays.
  // CANCELLED on `stop` and DEADLINE_EXCEEDED past a limit; after any error the sandbox is of no more use.
  absl::StatusOr<int> Run(const SandboxCommand& command, ByteSink output, const StopFlag& stop);

  // What listens on kCachePort and kProxyPort inside. Dropping one shuts that port.
  Fd TakeCacheListener() { return std::move(cache_listener_); }
  Fd TakeProxyListener() { return std::move(proxy_listener_); }

 private:
  Process bubblewrap_;
  Fd control_;
  Fd cache_listener_;
  Fd proxy_listener_;
};

}  // namespace wheelfarm
