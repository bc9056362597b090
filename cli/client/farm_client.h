#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "common/base/cancellation.h"
#include "common/base/files.h"
#include "common/net/address.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

// A client of the Farm service, whose methods farm.proto describes. It is an interface so that its users need not
// include gRPC. Each call is tried once, but a repeated upload or download resumes where the last one stopped.
class FarmClient {
 public:
  // Returns a client that connects on its first call. `stop` cancels its calls, and must outlive it.
  static std::unique_ptr<FarmClient> Connect(const Endpoint& endpoint, const CancellationToken& stop);
  virtual ~FarmClient() = default;

  // Returns OK if the coordinator answers and lets this caller read.
  virtual absl::Status Ping() = 0;

  // These upload a file, or the bytes that `produce` writes to its sink, and return the SHA-256 of what was stored.
  virtual absl::StatusOr<std::string> Upload(const fs::path& path) = 0;
  absl::StatusOr<std::string> UploadBytes(absl::FunctionRef<absl::Status(ByteSink)> produce);

  virtual absl::StatusOr<v1::PlanResponse> Plan(const v1::Request& request) = 0;
  virtual absl::StatusOr<v1::Batch> SubmitBatch(const v1::SubmitBatchRequest& request) = 0;
  virtual absl::StatusOr<v1::Batch> GetBatch(int64_t id) = 0;
  virtual absl::StatusOr<v1::Batch> CancelBatch(int64_t id) = 0;
  virtual absl::StatusOr<v1::SubmitResponse> Submit(const v1::SubmitRequest& request) = 0;
  virtual absl::StatusOr<v1::SubmitResponse> Import(const v1::ImportRequest& request) = 0;
  virtual absl::StatusOr<v1::Job> GetJob(int64_t id) = 0;
  virtual absl::Status WatchJob(int64_t id, absl::FunctionRef<absl::Status(const v1::Job&)> visit) = 0;
  virtual absl::StatusOr<v1::Job> CancelJob(int64_t id, bool for_everyone) = 0;
  virtual absl::StatusOr<v1::Job> ShareJob(const v1::ShareJobRequest& request) = 0;
  virtual absl::StatusOr<v1::ListJobsResponse> ListJobs(const v1::ListJobsRequest& request) = 0;
  virtual absl::Status ReadLog(const v1::ReadLogRequest& request,
                               absl::FunctionRef<absl::Status(const v1::LogChunk&)> visit) = 0;
  virtual absl::StatusOr<v1::ListWorkersResponse> ListWorkers() = 0;
  virtual absl::StatusOr<v1::ListLayersResponse> ListLayers() = 0;
  virtual absl::StatusOr<v1::PurgeJobResponse> PurgeJob(int64_t id) = 0;
  virtual absl::StatusOr<v1::ListWorkersResponse> DrainWorker(const v1::DrainWorkerRequest& request) = 0;
  virtual absl::StatusOr<v1::CreateTokenResponse> CreateToken(const v1::CreateTokenRequest& request) = 0;
  virtual absl::StatusOr<v1::RevokeTokenResponse> RevokeToken(const v1::RevokeTokenRequest& request) = 0;
  virtual absl::StatusOr<v1::ListTokensResponse> ListTokens() = 0;
  virtual absl::StatusOr<v1::ListAuditResponse> ListAudit(const v1::ListAuditRequest& request) = 0;
  virtual absl::StatusOr<v1::ListWheelsResponse> ListWheels(const v1::ListWheelsRequest& request) = 0;
  virtual absl::StatusOr<v1::Wheel> GetWheel(const std::string& name) = 0;
  virtual absl::Status DownloadWheel(const v1::Wheel& wheel, const fs::path& path) = 0;
  virtual absl::Status DownloadProvenance(const v1::Wheel& wheel, const fs::path& path) = 0;
  virtual absl::StatusOr<v1::SubmitResponse> RetryJob(const v1::RetryJobRequest& request) = 0;
  virtual absl::StatusOr<v1::RankWheelsResponse> RankWheels(const v1::RankWheelsRequest& request) = 0;
  virtual absl::StatusOr<v1::Wheel> PinWheel(const v1::MarkWheelRequest& request) = 0;
  virtual absl::StatusOr<v1::Wheel> YankWheel(const v1::MarkWheelRequest& request) = 0;
  virtual absl::StatusOr<v1::CollectGarbageResponse> CollectGarbage(const v1::CollectGarbageRequest& request) = 0;
  virtual absl::StatusOr<v1::CheckStoreResponse> CheckStore(const v1::CheckStoreRequest& request) = 0;
  virtual absl::StatusOr<v1::Batch> RetryBatch(int64_t id) = 0;
  virtual absl::StatusOr<v1::ListBatchesResponse> ListBatches(const v1::ListBatchesRequest& request) = 0;
  virtual absl::StatusOr<v1::NamedMachine> AddMachine(const v1::NamedMachine& machine) = 0;
  virtual absl::StatusOr<v1::ListMachinesResponse> ListMachines(const v1::ListMachinesRequest& request) = 0;
  virtual absl::StatusOr<v1::NamedMachine> RemoveMachine(const v1::RemoveRequest& request) = 0;
  virtual absl::StatusOr<v1::Order> AddOrder(const v1::Order& order) = 0;
  virtual absl::StatusOr<v1::ListOrdersResponse> ListOrders() = 0;
  virtual absl::StatusOr<v1::Order> RemoveOrder(const v1::RemoveRequest& request) = 0;
  virtual absl::StatusOr<v1::Coverage> GetCoverage(const v1::CoverageRequest& request) = 0;
  virtual absl::StatusOr<v1::ListDownloadsResponse> ListDownloads(const v1::ListDownloadsRequest& request) = 0;
  virtual absl::StatusOr<v1::DiskUsageResponse> GetDiskUsage() = 0;
  virtual absl::Status Backup(const v1::BackupRequest& request,
                              absl::FunctionRef<absl::Status(const v1::BackupPiece&)> visit) = 0;
};

}  // namespace wheelfarm
