#include "worker/client/coordinator_client.h"

#include "common/reapi/protocol.h"
#include "common/rpc/client.h"
#include "wheelfarm/v1/workers.grpc.pb.h"

namespace wheelfarm {
namespace {

using Stub = v1::Workers::Stub;

class GrpcCoordinatorClient : public CoordinatorClient {
 public:
  explicit GrpcCoordinatorClient(const Endpoint& endpoint) : connection_(endpoint), stub_(connection_.channel) {}

  const Endpoint& endpoint() const override { return connection_; }

  absl::StatusOr<v1::SyncResponse> Sync(const v1::SyncRequest& request, absl::Duration timeout,
                                        const CancellationToken& stop) override {
    return Call(connection_, stop, timeout).Unary(stub_, &Stub::Sync, request);
  }

  absl::StatusOr<v1::AppendLogResponse> AppendLog(const v1::AppendLogRequest& request,
                                                  const CancellationToken& stop) override {
    return Call(connection_, stop).Unary(stub_, &Stub::AppendLog, request);
  }

  absl::Status DownloadSource(const std::string& attempt_id, const std::string& sha256, const fs::path& path,
                              const CancellationToken& stop) override {
    return Download(&Stub::DownloadSource, attempt_id, sha256, path, stop);
  }

  absl::StatusOr<v1::FindLayersResponse> FindLayers(const v1::FindLayersRequest& request,
                                                    const CancellationToken& stop) override {
    return Call(connection_, stop).Unary(stub_, &Stub::FindLayers, request);
  }

  absl::Status DownloadLayer(const std::string& attempt_id, const std::string& sha256, const fs::path& path,
                             const CancellationToken& stop) override {
    return Download(&Stub::DownloadLayer, attempt_id, sha256, path, stop);
  }

  absl::Status KeepLayers(const v1::KeepLayersRequest& request, const CancellationToken& stop) override {
    return Call(connection_, stop).Unary(stub_, &Stub::KeepLayers, request).status();
  }

  absl::StatusOr<v1::OpenCacheResponse> OpenCache(const v1::OpenCacheRequest& request,
                                                  const CancellationToken& stop) override {
    return Call(connection_, stop).Unary(stub_, &Stub::OpenCache, request);
  }

  absl::StatusOr<v1::LabTest> GetLabTest(const v1::LabTestRequest& request, const CancellationToken& stop) override {
    return Call(connection_, stop).Unary(stub_, &Stub::GetLabTest, request);
  }

  absl::StatusOr<std::string> UploadLayer(const fs::path& path, const CancellationToken& stop) override {
    return Upload(&Stub::UploadLayer, path, {}, stop);
  }

  absl::StatusOr<std::string> UploadWheel(const fs::path& path, const CancellationToken& stop) override {
    ASSIGN_OR_RETURN(const v1::Blob sent, QueryPartialUpload(connection_, stop, stub_, path));
    return Upload(&Stub::UploadWheel, path, sent, stop);
  }

  absl::Status KeepWheel(const v1::KeepWheelRequest& request, const CancellationToken& stop) override {
    return Call(connection_, stop).Unary(stub_, &Stub::KeepWheel, request).status();
  }

  absl::Status FinishAttempt(const v1::FinishAttemptRequest& request, const CancellationToken& stop) override {
    return Call(connection_, stop).Unary(stub_, &Stub::FinishAttempt, request).status();
  }

  absl::StatusOr<v1::TakeActionsResponse> TakeActions(const v1::TakeActionsRequest& request,
                                                      const CancellationToken& stop) override {
    return Call(connection_, stop, absl::Seconds(10)).UnaryAt<v1::TakeActionsResponse>(reapi::kTakeActions, request);
  }

  absl::Status FinishAction(const v1::FinishActionRequest& request, const CancellationToken& stop) override {
    return Call(connection_, stop, absl::Seconds(10)).UnaryAt<bazel::Empty>(reapi::kFinishAction, request).status();
  }

 private:
  absl::Status Download(decltype(&Stub::DownloadSource) method, const std::string& attempt_id,
                        const std::string& sha256, const fs::path& path, const CancellationToken& stop) {
    v1::DownloadSourceRequest request;
    request.set_attempt_id(attempt_id);
    request.set_sha256(sha256);
    Call call(connection_, stop, absl::InfiniteDuration());
    const auto start = [&](int64_t offset) {
      request.set_offset(offset);
      return (stub_.*method)(call.context(), request);
    };
    const absl::Status status = call.ReceiveFile(start, path, sha256);
    // This worker's own disk is full, so another worker should have the job.
    return absl::IsResourceExhausted(status) ? absl::InternalError(status.message()) : status;
  }

  absl::StatusOr<std::string> Upload(decltype(&Stub::UploadWheel) method, const fs::path& path, const v1::Blob& sent,
                                     const CancellationToken& stop) {
    Call call(connection_, stop, absl::InfiniteDuration());
    return call.SendFile(
        path, [&](v1::Blob* stored) { return (stub_.*method)(call.context(), stored); }, sent);
  }

  Connection connection_;
  Stub stub_;
};

}  // namespace

std::unique_ptr<CoordinatorClient> CoordinatorClient::OverGrpc(const Endpoint& endpoint) {
  return std::make_unique<GrpcCoordinatorClient>(endpoint);
}

}  // namespace wheelfarm
