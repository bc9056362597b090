#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <memory>
#include <string>

#include "common/base/cancellation.h"
#include "common/base/files.h"
#include "common/net/address.h"
#include "wheelfarm/v1/helpers.pb.h"
#include "wheelfarm/v1/workers.pb.h"

namespace wheelfarm {

// Makes the calls of workers.proto, each with one try. Downloads and wheel uploads resume where an earlier try broke
// off. Cancelling `stop` cancels a call. It is thread-safe.
class CoordinatorClient {
 public:
  static std::unique_ptr<CoordinatorClient> OverGrpc(const Endpoint& endpoint);
  virtual ~CoordinatorClient() = default;

  virtual const Endpoint& endpoint() const = 0;
  const HostPort& address() const { return endpoint().address; }

  virtual absl::StatusOr<v1::SyncResponse> Sync(const v1::SyncRequest& request, absl::Duration timeout,
                                                const CancellationToken& stop) = 0;
  virtual absl::StatusOr<v1::AppendLogResponse> AppendLog(const v1::AppendLogRequest& request,
                                                          const CancellationToken& stop) = 0;
  virtual absl::Status DownloadSource(const std::string& attempt_id, const std::string& sha256, const fs::path& path,
                                      const CancellationToken& stop) = 0;
  virtual absl::StatusOr<v1::FindLayersResponse> FindLayers(const v1::FindLayersRequest& request,
                                                            const CancellationToken& stop) = 0;
  virtual absl::Status DownloadLayer(const std::string& attempt_id, const std::string& sha256, const fs::path& path,
                                     const CancellationToken& stop) = 0;
  virtual absl::Status KeepLayers(const v1::KeepLayersRequest& request, const CancellationToken& stop) = 0;
  virtual absl::StatusOr<v1::OpenCacheResponse> OpenCache(const v1::OpenCacheRequest& request,
                                                          const CancellationToken& stop) = 0;
  virtual absl::StatusOr<v1::LabTest> GetLabTest(const v1::LabTestRequest& request, const CancellationToken& stop) = 0;
  // These two return the file's SHA-256.
  virtual absl::StatusOr<std::string> UploadLayer(const fs::path& path, const CancellationToken& stop) = 0;
  virtual absl::StatusOr<std::string> UploadWheel(const fs::path& path, const CancellationToken& stop) = 0;
  virtual absl::Status KeepWheel(const v1::KeepWheelRequest& request, const CancellationToken& stop) = 0;
  virtual absl::Status FinishAttempt(const v1::FinishAttemptRequest& request, const CancellationToken& stop) = 0;

  // These two are the calls of helpers.proto.
  virtual absl::StatusOr<v1::TakeActionsResponse> TakeActions(const v1::TakeActionsRequest& request,
                                                              const CancellationToken& stop) = 0;
  virtual absl::Status FinishAction(const v1::FinishActionRequest& request, const CancellationToken& stop) = 0;
};

}  // namespace wheelfarm
