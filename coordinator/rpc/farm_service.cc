#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/wheel/wheel_file.h"
#include "coordinator/api/ranking.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/db/batch_records.h"
#include "coordinator/rpc/methods.h"
#include "coordinator/rpc/transfers.h"

namespace wheelfarm {
namespace {

using enum Permission;
constexpr auto kCancellable = Method::kCancellable;

// A stream that waits checks this often whether its caller is still there.
constexpr absl::Duration kWaitSlice = absl::Milliseconds(500);
// This limits a batch, and the list of paths of a backup.
constexpr std::size_t kMaxListBytes = 16 << 20;

using JobVisitor = absl::FunctionRef<absl::Status(const v1::Job&)>;

// Visits the job now, whenever it may have changed, and last when it has ended.
absl::Status FollowJob(const JobQueries& jobs, JobWatchers& watchers, const Caller& caller, int64_t id,
                       JobVisitor visit) {
  for (JobWatchers::Watch watch(watchers, id);; watch.Wait(kWaitSlice)) {
    RETURN_IF_ERROR(caller.check_connected());
    ASSIGN_OR_RETURN(const v1::Job job, jobs.Get(caller, id));
    RETURN_IF_ERROR(visit(job));
    if (job.has_end_time()) return absl::OkStatus();
  }
}

absl::Status StreamLog(const QueueReader& queue, const JobQueries& jobs, JobWatchers& watchers, LogStore& logs,
                       Database& database, const CallContext& call, const v1::ReadLogRequest& request) {
  ASSIGN_OR_RETURN(const v1::Job first, queue.GetJob(request.job_id()));
  if (request.offset() < 0) return absl::InvalidArgumentError("offset is negative; give 0 for the whole log");
  RETURN_IF_ERROR(CheckAttemptNumber(first, request.attempt_number()));
  v1::LogChunk chunk;
  chunk.set_attempt_number(request.attempt_number() > 0 ? request.attempt_number()
                                                        : std::max(1, first.attempts_size()));
  chunk.set_offset(request.offset());
  const auto send = [&](absl::string_view piece) {
    if (piece.empty()) return call.caller.check_connected();
    chunk.set_data(piece.data(), piece.size());
    absl::Status status = call.Send(chunk);
    chunk.set_offset(chunk.offset() + std::ssize(piece));
    return status;
  };
  const auto catch_up = [&](const v1::Job& job) {
    RETURN_IF_ERROR(CheckMayReadCode(database, call.caller, job));
    while (chunk.attempt_number() <= job.attempts_size()) {
      const v1::Attempt& attempt = job.attempts(chunk.attempt_number() - 1);
      RETURN_IF_ERROR(logs.Read(attempt.id(), chunk.offset(), send));
      if (!request.follow() || !attempt.has_end_time()) break;
      chunk.set_attempt_number(chunk.attempt_number() + 1);
      chunk.set_offset(0);
    }
    return absl::OkStatus();
  };
  return request.follow() ? FollowJob(jobs, watchers, call.caller, first.id(), catch_up) : catch_up(first);
}

// Records the change in the audit log, makes it, and returns its result.
template <typename Change>
auto WithAudit(Database& database, const AuditEvent& audit_event, Change change) {
  decltype(change()) result;
  const absl::Status status = RunAudited(database, audit_event, [&] { return (result = change()).status(); });
  return status.ok() ? result : status;
}

}  // namespace

// The scheduler audits these changes itself, in their transactions.
void AddSubmitMethods(Service& service, const FarmPlanner& planner, const Submitter& submitter, Database& database) {
  service.Add<v1::PlanRequest>({"Plan", kRead},
                               [&](const Caller&, const auto& request) { return planner.Plan(request.request()); });
  service.Add<v1::SubmitRequest>({"Submit", kSubmit, kCancellable}, std::bind_front(&Submitter::Submit, &submitter));
  service.Add<v1::RetryJobRequest>({"RetryJob", kSubmit, kCancellable}, std::bind_front(&Submitter::Retry, &submitter));
  service.Add<v1::ImportRequest>({"Import", kSubmit, kCancellable}, std::bind_front(&Submitter::Import, &submitter));
  service.Add<v1::SubmitBatchRequest>({"SubmitBatch", kSubmit, kCancellable, kMaxListBytes},
                                      std::bind_front(&Submitter::SubmitBatch, &submitter));
  service.Add<v1::BatchRequest>(
      {"GetBatch", kRead}, [&](const Caller&, const auto& request) { return ReadBatch(database, request.batch_id()); });
  service.Add<v1::BatchRequest>({"CancelBatch", kSubmit, kCancellable}, [&](const Caller& caller, const auto& request) {
    return submitter.CancelBatch(caller, request.batch_id());
  });
  service.Add<v1::BatchRequest>({"RetryBatch", kSubmit, kCancellable}, [&](const Caller& caller, const auto& request) {
    return submitter.RetryBatch(caller, request.batch_id());
  });
  service.Add<v1::ListBatchesRequest>(
      {"ListBatches", kRead}, [&](const Caller&, const auto& request) { return ListBatches(database, request); });
}

void AddUploadMethods(Service& service, const SourcePolicy& source_policy, UploadQuota& uploads,
                      const BlobStore& blobs) {
  service.AddRaw({"Upload", kSubmit, kCancellable, kMaxChunkBytes}, [&](const CallContext& call) {
    RETURN_IF_ERROR(source_policy.CheckMaySendCode(call.caller));
    return call.Reply(uploads.Receive(
        call.caller, [&](UploadQuota::Charge charge) { return ReceiveBlob(call, blobs, kMaxWheelBytes, charge); }));
  });
  service.AddStream<v1::UploadRequest>({"GetUpload", kSubmit}, [&](const CallContext& call, const auto& request) {
    RETURN_IF_ERROR(source_policy.CheckMaySendCode(call.caller));
    return call.Reply(PartialUpload(blobs, request));
  });
}

void AddJobMethods(Service& service, const JobQueries& jobs, Scheduler& scheduler, JobWatchers& watchers,
                   LogStore& logs, Database& database) {
  service.Add<v1::JobRequest>(
      {"GetJob", kRead}, [&](const Caller& caller, const auto& request) { return jobs.Get(caller, request.job_id()); });
  service.Add<v1::ListJobsRequest>({"ListJobs", kRead}, std::bind_front(&JobQueries::List, &jobs));
  service.AddStream<v1::JobRequest>(
      {"WatchJob", kRead, kCancellable}, [&](const CallContext& call, const auto& request) {
        std::string last_sent;
        return FollowJob(jobs, watchers, call.caller, request.job_id(), [&](const v1::Job& job) {
          const std::string bytes = job.SerializeAsString();
          return std::exchange(last_sent, bytes) == bytes ? absl::OkStatus() : call.Send(job);
        });
      });
  service.AddStream<v1::ReadLogRequest>(
      {"ReadLog", kRead, kCancellable}, [&](const CallContext& call, const auto& request) {
        return StreamLog(scheduler.reader(), jobs, watchers, logs, database, call, request);
      });
  service.AddStream<v1::CancelJobRequest>(
      {"CancelJob", kSubmit, kCancellable}, [&](const CallContext& call, const auto& request) {
        RETURN_IF_ERROR(scheduler.Cancel(request.job_id(), call.caller, request.for_everyone()));
        return call.Reply(jobs.Get(call.caller, request.job_id()));
      });
  service.AddStream<v1::ShareJobRequest>({"ShareJob", kSubmit}, [&](const CallContext& call, const auto& request) {
    ASSIGN_OR_RETURN(const v1::Job job, scheduler.reader().GetJob(request.job_id()));
    RETURN_IF_ERROR(Share(database, call.caller, job, !request.undo()));
    return call.Reply(jobs.Get(call.caller, job.id()));
  });
}

void AddWheelMethods(Service& service, const WheelRepository& wheels, const FarmPlanner& planner, Database& database) {
  service.Add<v1::ListWheelsRequest>({"ListWheels", kRead},
                                     [&](const Caller&, const auto& request) { return wheels.List(request); });
  service.Add<v1::RankWheelsRequest>(
      {"RankWheels", kRead}, [&](const Caller&, const auto& request) { return RankWheels(wheels, planner, request); });
  service.Add<v1::WheelRequest>({"GetWheel", kRead},
                                [&](const Caller&, const auto& request) { return wheels.Get(request.wheel()); });
  for (const auto& [name, open] : {std::pair{"DownloadWheel", &WheelRepository::StartDownload},
                                   {"DownloadProvenance", &WheelRepository::OpenProvenance}}) {
    const auto download = [&, open = open](const CallContext& call, const v1::WheelRequest& request) {
      ASSIGN_OR_RETURN(const v1::Wheel wheel, wheels.Get(request.wheel()));
      ASSIGN_OR_RETURN(const Fd file, (wheels.*open)(call.caller, wheel));
      return SendFile(call, file, request.offset());
    };
    service.AddStream<v1::WheelRequest>({name, kRead, kCancellable}, download);
  }
  service.Add<v1::MarkWheelRequest>({"PinWheel", kAdminister}, [&](const Caller& caller, const auto& request) {
    return WithAudit(database, {caller, request.undo() ? "unpin" : "pin", "wheel " + request.wheel()},
                     [&] { return wheels.Pin(request); });
  });
  service.Add<v1::MarkWheelRequest>({"YankWheel", kSubmit}, std::bind_front(&WheelRepository::Yank, &wheels));
  service.Add<v1::ListDownloadsRequest>({"ListDownloads", kAdminister}, [&](const Caller&, const auto& request) {
    return wheels.ListDownloads(request);
  });
}

// The registry audits its changes itself, in their transactions.
void AddLabMethods(Service& service, LabRegistry& lab, const CoverageTable& coverage) {
  service.Add<v1::NamedMachine>({"AddMachine", kAdminister}, std::bind_front(&LabRegistry::AddMachine, &lab));
  service.Add<v1::RemoveRequest>({"RemoveMachine", kAdminister}, std::bind_front(&LabRegistry::RemoveMachine, &lab));
  service.Add<v1::ListMachinesRequest>({"ListMachines", kRead},
                                       [&](const Caller&, const auto& request) { return lab.ListMachines(request); });
  service.Add<v1::Order>({"AddOrder", kAdminister}, std::bind_front(&LabRegistry::AddOrder, &lab));
  service.Add<v1::RemoveRequest>({"RemoveOrder", kAdminister}, std::bind_front(&LabRegistry::RemoveOrder, &lab));
  service.Add<v1::ListOrdersRequest>({"ListOrders", kRead},
                                     [&](const Caller&, const auto&) { return lab.ListOrders(); });
  service.Add<v1::CoverageRequest>({"GetCoverage", kRead, kCancellable},
                                   std::bind_front(&CoverageTable::Get, &coverage));
}

void AddMaintenanceMethods(Service& service, StoreMaintenance& maintenance, const BazelCache& cache,
                           Database& database) {
  service.Add<v1::DiskUsageRequest>({"GetDiskUsage", kAdminister},
                                    [&](const Caller&, const auto&) { return ReadDiskUsage(maintenance, cache); });
  service.Add<v1::CollectGarbageRequest>(
      {"CollectGarbage", kAdminister}, [&](const Caller& caller, const auto& request) {
        const auto collect = [&] { return maintenance.CollectGarbage(request.dry_run(), request.orphans()); };
        return request.dry_run() ? collect() : WithAudit(database, {caller, "gc", "the store"}, collect);
      });
  service.Add<v1::CheckStoreRequest>(
      {"CheckStore", kAdminister, kCancellable}, [&](const Caller& caller, const auto& request) {
        Mutex mutex;  // The check has several threads, and gRPC's context is not thread-safe.
        const auto keep_going = [&] {
          const MutexLock lock(mutex);
          return caller.check_connected();
        };
        const auto check = [&] { return maintenance.Check(request.repair(), keep_going); };
        return request.repair() ? WithAudit(database, {caller, "repair", "the store"}, check) : check();
      });
  service.AddStream<v1::BackupRequest>(
      {"Backup", kAdminister, kCancellable, kMaxListBytes}, [&](const CallContext& call, const auto& request) {
        return maintenance.Backup(request, [&](const v1::BackupPiece& piece) { return call.Send(piece); });
      });
}

void AddCacheMethods(Service& service, BazelCache& cache, bool cache_is_external, LayerStore& layers,
                     const QueueReader& queue, Database& database) {
  const auto purge = [&, cache_is_external](int64_t id) -> absl::StatusOr<v1::PurgeJobResponse> {
    ASSIGN_OR_RETURN(const v1::Job job, queue.GetJob(id));
    if (!job.has_end_time())
      return absl::FailedPreconditionError(absl::StrCat("job ", id, " may still write more; cancel it first"));
    ASSIGN_OR_RETURN(const int64_t result_count, cache.Purge(id));
    ASSIGN_OR_RETURN(const int64_t layer_count, layers.Purge(id));
    v1::PurgeJobResponse response;
    response.set_cached_results(result_count);
    response.set_layers(layer_count);
    response.set_cache_is_external(cache_is_external);
    return response;
  };
  service.Add<v1::JobRequest>({"PurgeJob", kAdminister}, [&, purge](const Caller& caller, const auto& request) {
    return WithAudit(database, {caller, "purge", absl::StrCat("job ", request.job_id())},
                     [&] { return purge(request.job_id()); });
  });
  service.Add<v1::ListLayersRequest>({"ListLayers", kRead},
                                     [&](const Caller&, const auto&) { return ListLayers(layers); });
}

void AddAdministrationMethods(Service& service, Scheduler& scheduler, const TokenService& tokens, Database& database) {
  service.Add<v1::ListWorkersRequest>({"ListWorkers", kRead},
                                      [&](const Caller&, const auto&) { return ListWorkers(scheduler.reader()); });
  service.AddStream<v1::DrainWorkerRequest>({"DrainWorker", kAdminister},
                                            [&](const CallContext& call, const auto& request) {
                                              RETURN_IF_ERROR(scheduler.Drain(request, call.caller));
                                              return call.Reply(ListWorkers(scheduler.reader(), request.name()));
                                            });
  service.Add<v1::CreateTokenRequest>({"CreateToken", kAdminister}, [&](const Caller& caller, const auto& request) {
    const std::string subject =
        absl::StrCat(request.name(), ", ", FormatEnumName(v1::Token::Role_Name(request.role())));
    return WithAudit(database, {caller, "make token", subject}, [&] { return tokens.Create(request); });
  });
  service.Add<v1::RevokeTokenRequest>({"RevokeToken", kAdminister}, [&](const Caller& caller, const auto& request) {
    const std::string name = tokens.NameOf(request.name());
    return WithAudit(database, {caller, "revoke token", name}, [&] { return tokens.Revoke(name); });
  });
  service.Add<v1::ListTokensRequest>({"ListTokens", kAdminister},
                                     [&](const Caller&, const auto&) { return tokens.List(); });
  service.Add<v1::ListAuditRequest>({"ListAudit", kAdminister},
                                    [&](const Caller&, const auto& request) { return ListAudit(database, request); });
}

}  // namespace wheelfarm
