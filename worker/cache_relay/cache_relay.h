// Gives a sandbox access to the shared cache.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <future>
#include <memory>
#include <string>

#include "common/http/server.h"
#include "worker/cache_relay/cache_client.h"
#include "worker/task/task.h"

namespace wheelfarm {

// Serves /ac/HASH and /cas/HASH to a sandbox, which sees no credential and cannot reach another namespace. Whatever
// goes wrong, a GET is a miss and a PUT succeeds, since errors and silence each cost Bazel minutes. Bodies are passed
// on only when complete, large ones by way of `temp_directory`, so Bazel never sees half of a broken transfer.
absl::StatusOr<std::unique_ptr<HttpServer>> StartCacheRelay(Fd listener, CacheClient& cache,
                                                            const fs::path& temp_directory);

// One build's access to the shared cache. The toolchain's fingerprint decides the namespace and can take seconds to
// compute, so the session opens in the background while the build's first steps run. A session outlives the build's
// sandbox, so that spooled uploads are delivered while the task goes on. It is not thread-safe.
class CacheSession {
 public:
  using Fingerprinter = std::function<absl::StatusOr<std::string>()>;
  // Makes one call to the coordinator, which says where the results for a fingerprint are cached.
  using Locator = std::function<absl::StatusOr<CacheEndpoint>(const std::string& fingerprint)>;

  // Temporary files go into `directory`.
  CacheSession(Fingerprinter fingerprint, Locator locate, fs::path directory, const TaskControl& task)
      : compute_fingerprint_(std::move(fingerprint)),
        locate_(std::move(locate)),
        directory_(std::move(directory)),
        task_(task) {}

  // Delivers the spooled uploads, and logs any trouble with the cache. It waits for a coordinator that is unreachable,
  // but only briefly for a cache that is down by itself, and not at all once the task is stopped.
  ~CacheSession();

  // Call these three in this order, or none of them. The last two write to the log, so call them between steps.
  // Connections to `listener` wait until the session is open.
  void StartRelay(Fd listener);
  absl::Status AwaitOpen();
  void CloseRelay();

  // Call this only after AwaitOpen has succeeded.
  CacheClient& client() const { return *client_; }

 private:
  absl::Status Open(Fd listener);
  void DeliverSpooled();

  const Fingerprinter compute_fingerprint_;
  const Locator locate_;
  const fs::path directory_;
  const TaskControl task_;
  std::string fingerprint_;
  std::string url_;
  std::string unlogged_line_;
  std::unique_ptr<UploadSpool> spool_;
  std::unique_ptr<CacheClient> client_;
  std::unique_ptr<HttpServer> relay_;
  std::shared_future<absl::Status> opened_;
};

}  // namespace wheelfarm
