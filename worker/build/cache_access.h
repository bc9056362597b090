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
// It outlives the build's sandbox, so that held uploads are delivered while the attempt goes on.
class CacheAccess {
 public:
  explicit CacheAccess(const AttemptContext& context) : context_(context) {}

  // Delivers what is still held, and notes in the log what trouble the cache gave. That waits for the coordinator, as
  // the attempt's report would, but hardly for a cache that is down by itself, and not after a stop.
  ~CacheAccess();

  // Call these in this order, or none of them. The last two write to the log, so call them between steps.
  void StartRelay(const ProbedToolchain& toolchain, Fd listener);
  absl::Status AwaitOpen();
  void CloseRelay();

 private:
  absl::Status Open(const ProbedToolchain& toolchain);
  void DeliverHeld();

  const AttemptContext& context_;
  Fd listener_;
  v1::OpenCacheRequest request_;
  std::string url_;
  std::string note_;
  std::unique_ptr<HeldUploads> held_;
  std::unique_ptr<CacheClient> client_;
  std::unique_ptr<HttpServer> relay_;
  std::shared_future<absl::Status> opened_;
};

}  // namespace wheelfarm
