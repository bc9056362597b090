#include "cli/client/farm_client.h"

#include "common/base/status.h"
#include "common/rpc/client.h"
#include "wheelfarm/v1/farm.grpc.pb.h"

namespace wheelfarm {
namespace {

using Stub = v1::Farm::Stub;

v1::JobRequest MakeJobRequest(int64_t id) {
  v1::JobRequest request;
  request.set_job_id(id);
  return request;
}

v1::BatchRequest MakeBatchRequest(int64_t id) {
  v1::BatchRequest request;
  request.set_batch_id(id);
  return request;
}

v1::WheelRequest MakeWheelRequest(const std::string& name) {
  v1::WheelRequest request;
  request.set_wheel(name);
  return request;
}

class GrpcFarmClient : public FarmClient {
 public:
  GrpcFarmClient(const Endpoint& endpoint, const CancellationToken& stop)
      : connection_(endpoint), stub_(connection_.channel), stop_(stop) {}

  absl::Status Ping() override {
    const absl::Status status = GetJob(0).status();
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  }

  absl::StatusOr<v1::PlanResponse> Plan(const v1::Request& request) override {
    v1::PlanRequest plan_request;
    *plan_request.mutable_request() = request;
    return TimedCall().Unary(stub_, &Stub::Plan, plan_request);
  }

  absl::StatusOr<v1::Batch> SubmitBatch(const v1::SubmitBatchRequest& request) override {
    return UntimedCall().Unary(stub_, &Stub::SubmitBatch, request);
  }

  absl::StatusOr<v1::Batch> GetBatch(int64_t id) override {
    return TimedCall().Unary(stub_, &Stub::GetBatch, MakeBatchRequest(id));
  }

  absl::StatusOr<v1::Batch> CancelBatch(int64_t id) override {
    return TimedCall().Unary(stub_, &Stub::CancelBatch, MakeBatchRequest(id));
  }

  absl::StatusOr<v1::SubmitResponse> Submit(const v1::SubmitRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::Submit, request);
  }

  absl::StatusOr<std::string> Upload(const fs::path& path) override {
    ASSIGN_OR_RETURN(const v1::Blob sent, QueryPartialUpload(connection_, stop_, stub_, path));
    Call call = UntimedCall();
    return call.SendFile(
        path, [&](v1::Blob* stored) { return stub_.Upload(call.context(), stored); }, sent);
  }

  absl::StatusOr<v1::SubmitResponse> Import(const v1::ImportRequest& request) override {
    return UntimedCall().Unary(stub_, &Stub::Import, request);
  }

  absl::StatusOr<v1::Job> GetJob(int64_t id) override {
    return TimedCall().Unary(stub_, &Stub::GetJob, MakeJobRequest(id));
  }

  absl::Status WatchJob(int64_t id, absl::FunctionRef<absl::Status(const v1::Job&)> visit) override {
    Call call = UntimedCall();
    return call.ReadAll(*stub_.WatchJob(call.context(), MakeJobRequest(id)), visit);
  }

  absl::StatusOr<v1::Job> CancelJob(int64_t id, bool for_everyone) override {
    v1::CancelJobRequest request;
    request.set_job_id(id);
    request.set_for_everyone(for_everyone);
    return TimedCall().Unary(stub_, &Stub::CancelJob, request);
  }

  absl::StatusOr<v1::Job> ShareJob(const v1::ShareJobRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::ShareJob, request);
  }

  absl::StatusOr<v1::ListJobsResponse> ListJobs(const v1::ListJobsRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::ListJobs, request);
  }

  absl::Status ReadLog(const v1::ReadLogRequest& request,
                       absl::FunctionRef<absl::Status(const v1::LogChunk&)> visit) override {
    Call call = UntimedCall();
    return call.ReadAll(*stub_.ReadLog(call.context(), request), visit);
  }

  absl::StatusOr<v1::ListWorkersResponse> ListWorkers() override {
    return TimedCall().Unary(stub_, &Stub::ListWorkers, v1::ListWorkersRequest());
  }

  absl::StatusOr<v1::ListLayersResponse> ListLayers() override {
    return TimedCall().Unary(stub_, &Stub::ListLayers, v1::ListLayersRequest());
  }

  absl::StatusOr<v1::PurgeJobResponse> PurgeJob(int64_t id) override {
    return TimedCall().Unary(stub_, &Stub::PurgeJob, MakeJobRequest(id));
  }

  absl::StatusOr<v1::ListWorkersResponse> DrainWorker(const v1::DrainWorkerRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::DrainWorker, request);
  }

  absl::StatusOr<v1::CreateTokenResponse> CreateToken(const v1::CreateTokenRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::CreateToken, request);
  }

  absl::StatusOr<v1::RevokeTokenResponse> RevokeToken(const v1::RevokeTokenRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::RevokeToken, request);
  }

  absl::StatusOr<v1::ListTokensResponse> ListTokens() override {
    return TimedCall().Unary(stub_, &Stub::ListTokens, v1::ListTokensRequest());
  }

  absl::StatusOr<v1::ListAuditResponse> ListAudit(const v1::ListAuditRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::ListAudit, request);
  }

  absl::StatusOr<v1::ListWheelsResponse> ListWheels(const v1::ListWheelsRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::ListWheels, request);
  }

  absl::StatusOr<v1::Wheel> GetWheel(const std::string& name) override {
    return TimedCall().Unary(stub_, &Stub::GetWheel, MakeWheelRequest(name));
  }

  absl::Status DownloadWheel(const v1::Wheel& wheel, const fs::path& path) override {
    return Download(&Stub::DownloadWheel, wheel, wheel.file().sha256(), path);
  }

  absl::Status DownloadProvenance(const v1::Wheel& wheel, const fs::path& path) override {
    return Download(&Stub::DownloadProvenance, wheel, wheel.provenance_sha256(), path);
  }

  absl::StatusOr<v1::SubmitResponse> RetryJob(const v1::RetryJobRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::RetryJob, request);
  }

  absl::StatusOr<v1::RankWheelsResponse> RankWheels(const v1::RankWheelsRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::RankWheels, request);
  }

  absl::StatusOr<v1::Wheel> PinWheel(const v1::MarkWheelRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::PinWheel, request);
  }

  absl::StatusOr<v1::Wheel> YankWheel(const v1::MarkWheelRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::YankWheel, request);
  }

  absl::StatusOr<v1::CollectGarbageResponse> CollectGarbage(const v1::CollectGarbageRequest& request) override {
    return UntimedCall().Unary(stub_, &Stub::CollectGarbage, request);
  }

  absl::StatusOr<v1::CheckStoreResponse> CheckStore(const v1::CheckStoreRequest& request) override {
    return UntimedCall().Unary(stub_, &Stub::CheckStore, request);
  }

  absl::StatusOr<v1::Batch> RetryBatch(int64_t id) override {
    return UntimedCall().Unary(stub_, &Stub::RetryBatch, MakeBatchRequest(id));
  }

  absl::StatusOr<v1::ListBatchesResponse> ListBatches(const v1::ListBatchesRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::ListBatches, request);
  }

  absl::StatusOr<v1::NamedMachine> AddMachine(const v1::NamedMachine& machine) override {
    return TimedCall().Unary(stub_, &Stub::AddMachine, machine);
  }

  absl::StatusOr<v1::ListMachinesResponse> ListMachines(const v1::ListMachinesRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::ListMachines, request);
  }

  absl::StatusOr<v1::NamedMachine> RemoveMachine(const v1::RemoveRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::RemoveMachine, request);
  }

  absl::StatusOr<v1::Order> AddOrder(const v1::Order& order) override {
    return TimedCall().Unary(stub_, &Stub::AddOrder, order);
  }

  absl::StatusOr<v1::ListOrdersResponse> ListOrders() override {
    return TimedCall().Unary(stub_, &Stub::ListOrders, v1::ListOrdersRequest());
  }

  absl::StatusOr<v1::Order> RemoveOrder(const v1::RemoveRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::RemoveOrder, request);
  }

  absl::StatusOr<v1::Coverage> GetCoverage(const v1::CoverageRequest& request) override {
    return UntimedCall().Unary(stub_, &Stub::GetCoverage, request);
  }

  absl::StatusOr<v1::ListDownloadsResponse> ListDownloads(const v1::ListDownloadsRequest& request) override {
    return TimedCall().Unary(stub_, &Stub::ListDownloads, request);
  }

  absl::StatusOr<v1::DiskUsageResponse> GetDiskUsage() override {
    return UntimedCall().Unary(stub_, &Stub::GetDiskUsage, v1::DiskUsageRequest());
  }

  absl::Status Backup(const v1::BackupRequest& request,
                      absl::FunctionRef<absl::Status(const v1::BackupPiece&)> visit) override {
    Call call = UntimedCall();
    return call.ReadAll(*stub_.Backup(call.context(), request), visit);
  }

 private:
  absl::Status Download(decltype(&Stub::DownloadWheel) method, const v1::Wheel& wheel, const std::string& sha256,
                        const fs::path& path) {
    v1::WheelRequest request = MakeWheelRequest(wheel.id());
    Call call = UntimedCall();
    const auto start = [&](int64_t offset) {
      request.set_offset(offset);
      return (stub_.*method)(call.context(), request);
    };
    return call.ReceiveFile(start, path, sha256);
  }

  Call TimedCall() const { return {connection_, stop_}; }
  Call UntimedCall() const { return {connection_, stop_, absl::InfiniteDuration()}; }

  Connection connection_;
  Stub stub_;
  const CancellationToken& stop_;
};

}  // namespace

std::unique_ptr<FarmClient> FarmClient::Connect(const Endpoint& endpoint, const CancellationToken& stop) {
  return std::make_unique<GrpcFarmClient>(endpoint, stop);
}

absl::StatusOr<std::string> FarmClient::UploadBytes(absl::FunctionRef<absl::Status(ByteSink)> produce) {
  ASSIGN_OR_RETURN(const TempFile file, TempFile::Create(SystemTempDirectory(), 0600));
  RETURN_IF_ERROR(produce([&](absl::string_view bytes) { return WriteAll(file.fd(), bytes); }));
  return Upload(file.path());
}

}  // namespace wheelfarm
