#pragma once

#include <absl/status/statusor.h>

#include <future>
#include <memory>

#include "common/http/server.h"
#include "worker/attempt_context.h"
#include "worker/relay/cache_client.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

// A build's way to the shared cache. The toolchain's fingerprint decides the namespace and can take seconds, so it is
// taken in a sandbox of its own while the build's first steps run. Until then calls to `listener` wait.
class CacheAccess {
 public:
  CacheAccess(const AttemptContext& context, const ProbedToolchain& toolchain, Fd listener);

  // Notes in the log what trouble the cache gave.
  ~CacheAccess();

  // Call it between steps: it writes to the log.
  absl::Status AwaitOpen();

 private:
  absl::Status Open(const ProbedToolchain& toolchain);

  const AttemptContext& context_;
  Fd listener_;
  std::string url_;
  std::string note_;
  std::unique_ptr<CacheClient> client_;
  std::unique_ptr<HttpServer> relay_;
  std::shared_future<absl::Status> opened_;
};

}  // namespace wheelfarm
