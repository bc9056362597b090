#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/wheel/wheel_file.h"
#include "coordinator/api/queries.h"
#include "coordinator/api/ranking.h"
#include "coordinator/api/token_changes.h"
#include "coordinator/artifacts/wheels.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/db/batch_records.h"
#include "coordinator/rpc/transfers.h"
#include "coordinator/submit/batches.h"
#include "coordinator/submit/submission.h"

namespace wheelfarm {
namespace {

using enum Permission;
constexpr auto kCancellable = Method::kCancellable;

// A stream that waits looks this often whether its caller is still there.
constexpr absl::Duration kWaitSlice = absl::Milliseconds(500);
// For a batch, and for the paths of a backup.
constexpr std::size_t kMaxListBytes = 16 << 20;

// Shows the job whenever it may have changed, and last when it has ended.
absl::Status Follow(const Services& farm, const CallContext& visit, int64_t id,
                    absl::FunctionRef<absl::Status(const v1::Job&)> show) {
  for (int64_t revision = 0;;) {
    RETURN_IF_ERROR(visit.caller.check_connected());
    revision = farm.scheduler.AwaitChange(id, revision, kWaitSlice);
    ASSIGN_OR_RETURN(const v1::Job job, GetJob(farm, visit.caller, id));
    RETURN_IF_ERROR(show(job));
    if (job.has_end_time()) return absl::OkStatus();
  }
}

absl::Status StreamLog(const Services& farm, const CallContext& visit, const v1::ReadLogRequest& request) {
  ASSIGN_OR_RETURN(const v1::Job first, farm.scheduler.GetJob(request.job_id()));
  if (request.offset() < 0) return absl::InvalidArgumentError("offset is negative; give 0 for the whole log");
  RETURN_IF_ERROR(CheckAttemptNumber(first, request.attempt_number()));
  v1::LogChunk chunk;
  chunk.set_attempt_number(request.attempt_number() > 0 ? request.attempt_number()
                                                        : std::max(1, first.attempts_size()));
  chunk.set_offset(request.offset());
  const auto send = [&](absl::string_view piece) {
    if (piece.empty()) return visit.caller.check_connected();
    chunk.set_data(piece.data(), piece.size());
    absl::Status status = visit.Send(chunk);
    chunk.set_offset(chunk.offset() + std::ssize(piece));
    return status;
  };
  const auto catch_up = [&](const v1::Job& job) {
    RETURN_IF_ERROR(CheckMayReadCode(farm.database, visit.caller, job));
    while (chunk.attempt_number() <= job.attempts_size()) {
      const v1::Attempt& attempt = job.attempts(chunk.attempt_number() - 1);
      RETURN_IF_ERROR(farm.logs.Read(attempt.id(), chunk.offset(), send));
      if (!request.follow() || !attempt.has_end_time()) break;
      chunk.set_attempt_number(chunk.attempt_number() + 1);
      chunk.set_offset(0);
    }
    return absl::OkStatus();
  };
  return request.follow() ? Follow(farm, visit, first.id(), catch_up) : catch_up(first);
}

// Makes a change that the audit log tells of, and returns its result.
template <typename Change>
auto WithAudit(const Services& farm, const AuditEvent& audit_event, Change change) {
  decltype(change()) result;
  const absl::Status status = Audited(farm.database, audit_event, [&] { return (result = change()).status(); });
  return status.ok() ? result : status;
}

// The dispatcher audits these, with their changes.
void AddSubmitting(const Services& farm, Service& service) {
  service.Add<v1::PlanRequest>({"Plan", kRead},
                               [&](const Caller&, const auto& request) { return PlanOnFarm(farm, request.request()); });
  service.Add<v1::SubmitRequest>({"Submit", kSubmit, kCancellable}, std::bind_front(SubmitRequest, std::cref(farm)));
  service.Add<v1::RetryJobRequest>({"RetryJob", kSubmit, kCancellable}, std::bind_front(SubmitAgain, std::cref(farm)));
  service.Add<v1::ImportRequest>({"Import", kSubmit, kCancellable}, std::bind_front(SubmitImport, std::cref(farm)));
  service.Add<v1::SubmitBatchRequest>({"SubmitBatch", kSubmit, kCancellable, kMaxListBytes},
                                      std::bind_front(SubmitBatch, std::cref(farm)));
  service.Add<v1::BatchRequest>({"GetBatch", kRead}, [&](const Caller&, const auto& request) {
    return ReadBatch(farm.database, request.batch_id());
  });
  service.Add<v1::BatchRequest>({"CancelBatch", kSubmit, kCancellable}, [&](const Caller& caller, const auto& request) {
    return CancelBatch(farm, caller, request.batch_id());
  });
  service.AddRaw({"Upload", kSubmit, kCancellable, kMaxChunkBytes}, [&](const CallContext& visit) {
    RETURN_IF_ERROR(farm.config.source_policy.CheckMaySendCode(visit.caller));
    return visit.Reply(farm.uploads.Receive(visit.caller, [&](UploadQuota::Charge charge) {
      return ReceiveBlob(visit, farm.blobs, kMaxWheelBytes, charge);
    }));
  });
  service.AddStream<v1::UploadRequest>({"GetUpload", kSubmit}, [&](const CallContext& visit, const auto& request) {
    RETURN_IF_ERROR(farm.config.source_policy.CheckMaySendCode(visit.caller));
    return visit.Reply(PartialUpload(farm.blobs, request));
  });
}

void AddJobs(const Services& farm, Service& service) {
  service.Add<v1::JobRequest>({"GetJob", kRead}, [&](const Caller& caller, const auto& request) {
    return GetJob(farm, caller, request.job_id());
  });
  service.Add<v1::ListJobsRequest>({"ListJobs", kRead}, std::bind_front(ListJobs, std::cref(farm)));
  service.AddStream<v1::JobRequest>(
      {"WatchJob", kRead, kCancellable}, [&](const CallContext& visit, const auto& request) {
        std::string last_sent;
        return Follow(farm, visit, request.job_id(), [&](const v1::Job& job) {
          const std::string bytes = job.SerializeAsString();
          return std::exchange(last_sent, bytes) == bytes ? absl::OkStatus() : visit.Send(job);
        });
      });
  service.AddStream<v1::ReadLogRequest>({"ReadLog", kRead, kCancellable}, std::bind_front(StreamLog, std::cref(farm)));
  service.AddStream<v1::CancelJobRequest>(
      {"CancelJob", kSubmit, kCancellable}, [&](const CallContext& visit, const auto& request) {
        RETURN_IF_ERROR(farm.scheduler.Cancel(request.job_id(), visit.caller, request.for_everyone()));
        return visit.Reply(GetJob(farm, visit.caller, request.job_id()));
      });
  service.AddStream<v1::ShareJobRequest>({"ShareJob", kSubmit}, [&](const CallContext& visit, const auto& request) {
    ASSIGN_OR_RETURN(const v1::Job job, farm.scheduler.GetJob(request.job_id()));
    RETURN_IF_ERROR(Share(farm.database, visit.caller, job, !request.undo()));
    return visit.Reply(GetJob(farm, visit.caller, job.id()));
  });
}

void AddWheels(const Services& farm, Service& service) {
  service.Add<v1::ListWheelsRequest>({"ListWheels", kRead},
                                     [&](const Caller&, const auto& request) { return ListWheels(farm, request); });
  service.Add<v1::RankWheelsRequest>({"RankWheels", kRead},
                                     [&](const Caller&, const auto& request) { return RankWheels(farm, request); });
  service.Add<v1::WheelRequest>({"GetWheel", kRead},
                                [&](const Caller&, const auto& request) { return GetWheel(farm, request.wheel()); });
  for (const auto& [name, open] :
       {std::pair{"DownloadWheel", &StartDownload}, {"DownloadProvenance", &OpenProvenance}}) {
    service.AddStream<v1::WheelRequest>({name, kRead, kCancellable},
                                        [&, open = open](const CallContext& visit, const auto& request) {
                                          ASSIGN_OR_RETURN(const v1::Wheel wheel, GetWheel(farm, request.wheel()));
                                          ASSIGN_OR_RETURN(const Fd file, open(farm, visit.caller, wheel));
                                          return SendFile(visit, file, request.offset());
                                        });
  }
  service.Add<v1::MarkWheelRequest>({"PinWheel", kAdminister}, [&](const Caller& caller, const auto& request) {
    return WithAudit(farm, {caller, request.undo() ? "unpin" : "pin", "wheel " + request.wheel()},
                     [&] { return PinWheel(farm, request); });
  });
  service.Add<v1::MarkWheelRequest>({"YankWheel", kSubmit}, std::bind_front(YankWheel, std::cref(farm)));
}

absl::StatusOr<v1::PurgeJobResponse> PurgeJob(const Services& farm, int64_t id) {
  ASSIGN_OR_RETURN(const v1::Job job, farm.scheduler.GetJob(id));
  if (!job.has_end_time())
    return absl::FailedPreconditionError(absl::StrCat("job ", id, " may still write more; cancel it first"));
  ASSIGN_OR_RETURN(const int64_t results, farm.cache.Purge(id));
  ASSIGN_OR_RETURN(const int64_t layers, farm.layers.Purge(id));
  v1::PurgeJobResponse response;
  response.set_cached_results(results);
  response.set_layers(layers);
  response.set_cache_is_external(farm.config.external_cache.has_value());
  return response;
}

void AddKeeping(const Services& farm, Service& service) {
  service.Add<v1::CollectGarbageRequest>(
      {"CollectGarbage", kAdminister}, [&](const Caller& caller, const auto& request) {
        const auto collect = [&] { return farm.maintenance.CollectGarbage(request.dry_run(), request.orphans()); };
        return request.dry_run() ? collect() : WithAudit(farm, {caller, "gc", "the store"}, collect);
      });
  service.Add<v1::CheckStoreRequest>(
      {"CheckStore", kAdminister, kCancellable}, [&](const Caller& caller, const auto& request) {
        std::mutex mutex;
        const auto go_on = [&] {
          const std::lock_guard lock(mutex);
          return caller.check_connected();
        };
        const auto check = [&] { return farm.maintenance.Check(request.repair(), go_on); };
        return request.repair() ? WithAudit(farm, {caller, "repair", "the store"}, check) : check();
      });
  service.AddStream<v1::BackupRequest>(
      {"Backup", kAdminister, kCancellable, kMaxListBytes}, [&](const CallContext& visit, const auto& request) {
        return farm.maintenance.Backup(request, [&](const v1::BackupPiece& piece) { return visit.Send(piece); });
      });
  service.Add<v1::ListLayersRequest>({"ListLayers", kRead},
                                     [&](const Caller&, const auto&) { return ListLayers(farm); });
  service.Add<v1::JobRequest>({"PurgeJob", kAdminister}, [&](const Caller& caller, const auto& request) {
    return WithAudit(farm, {caller, "purge", absl::StrCat("job ", request.job_id())},
                     [&] { return PurgeJob(farm, request.job_id()); });
  });
}

void AddWorkersAndTokens(const Services& farm, Service& service) {
  service.Add<v1::ListWorkersRequest>({"ListWorkers", kRead},
                                      [&](const Caller&, const auto&) { return WorkersNamed(farm, ""); });
  service.AddStream<v1::DrainWorkerRequest>({"DrainWorker", kAdminister},
                                            [&](const CallContext& visit, const auto& request) {
                                              RETURN_IF_ERROR(farm.scheduler.Drain(request, visit.caller));
                                              return visit.Reply(WorkersNamed(farm, request.name()));
                                            });
  service.Add<v1::CreateTokenRequest>({"CreateToken", kAdminister}, [&](const Caller& caller, const auto& request) {
    const std::string subject = absl::StrCat(request.name(), ", ", EnumWord(v1::Token::Role_Name(request.role())));
    return WithAudit(farm, {caller, "make token", subject}, [&] { return CreateToken(farm, request); });
  });
  service.Add<v1::RevokeTokenRequest>({"RevokeToken", kAdminister}, [&](const Caller& caller, const auto& request) {
    const absl::StatusOr<Caller> holder = farm.tokens.Identify("Bearer " + request.name());
    const std::string& name = holder.ok() ? holder->name : request.name();
    return WithAudit(farm, {caller, "revoke token", name}, [&] { return RevokeToken(farm, name); });
  });
  service.Add<v1::ListTokensRequest>({"ListTokens", kAdminister},
                                     [&](const Caller&, const auto&) { return ListTokens(farm); });
  service.Add<v1::ListAuditRequest>({"ListAudit", kAdminister}, [&](const Caller&, const auto& request) {
    return ListAudit(farm.database, request);
  });
}

}  // namespace

std::unique_ptr<Service> MakeFarmService(const Services& farm, AnonymousReads& turns) {
  auto service = std::make_unique<Service>("wheelfarm.v1.Farm", farm, turns);
  for (const auto add : {AddSubmitting, AddJobs, AddWheels, AddKeeping, AddWorkersAndTokens}) add(farm, *service);
  return service;
}

}  // namespace wheelfarm
