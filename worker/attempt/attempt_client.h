#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "worker/cache_relay/cache_client.h"
#include "worker/client/coordinator_client.h"
#include "worker/local_store/layer_client.h"

namespace wheelfarm {

// Makes the coordinator's calls on behalf of one attempt. Unless a comment says otherwise, a call is repeated until the
// coordinator answers or `stop` is cancelled. It is thread-safe.
class AttemptClient : public RemoteStore {
 public:
  AttemptClient(CoordinatorClient& client, std::string attempt_id, const CancellationToken& stop)
      : client_(client), attempt_id_(std::move(attempt_id)), stop_(stop) {}

  absl::StatusOr<std::vector<v1::StoredLayer>> FindLayers(const std::vector<std::string>& keys) override;
  absl::Status DownloadLayer(const std::string& sha256, const fs::path& path) override;
  absl::Status DownloadSource(const std::string& sha256, const fs::path& path) override;
  // A build can do without this call, so it is tried only a few times.
  absl::Status StoreLayers(const std::vector<LayerUpload>& uploads) override;

  // Returns where the attempt's results are cached. This call is tried only once.
  absl::StatusOr<CacheEndpoint> OpenCache(const std::string& fingerprint);

  // Uploads a wheel and makes it the job's, so that it is never built again. `glibc` is the version that it needs.
  absl::Status StoreWheel(const fs::path& path, const std::string& glibc, const v1::BuildRecord& record);

  absl::StatusOr<v1::LabTest> GetLabTest();

 private:
  CoordinatorClient& client_;
  const std::string attempt_id_;
  const CancellationToken& stop_;
};

}  // namespace wheelfarm
