#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <memory>
#include <string>

#include "common/base/cancellation.h"
#include "common/base/files.h"
#include "common/net/endpoint.h"
#include "wheelfarm/v1/workers.pb.h"

namespace wheelfarm {

// The calls of workers.proto, each tried once; a download or a wheel's upload goes on where it broke off.
// Raising `stop` cancels one. Thread-safe.
class CoordinatorLink {
 public:
  static std::unique_ptr<CoordinatorLink> OverGrpc(const Endpoint& endpoint);
  virtual ~CoordinatorLink() = default;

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
  // These return the SHA-256.
  virtual absl::StatusOr<std::string> UploadLayer(const fs::path& path, const CancellationToken& stop) = 0;
  virtual absl::StatusOr<std::string> UploadWheel(const fs::path& path, const CancellationToken& stop) = 0;
  virtual absl::Status KeepWheel(const v1::KeepWheelRequest& request, const CancellationToken& stop) = 0;
  virtual absl::Status FinishAttempt(const v1::FinishAttemptRequest& request, const CancellationToken& stop) = 0;
};

// Repeats `call` for as long as the coordinator is away or out of disk. Hours of compiling may depend on it.
inline absl::Status Persevere(const CancellationToken& stop, absl::FunctionRef<absl::Status()> call) {
  for (absl::Duration pause = absl::Milliseconds(200);; pause = std::min(pause * 2, absl::Seconds(10))) {
    absl::Status status = call();
    if (!absl::IsUnavailable(status) && !absl::IsResourceExhausted(status)) return status;
    if (stop.Wait(absl::IsUnavailable(status) ? std::min(pause, absl::Seconds(2)) : pause))
      return absl::CancelledError("stopped");
  }
}

}  // namespace wheelfarm
