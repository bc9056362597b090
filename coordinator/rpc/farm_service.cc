#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/wheel/wheel_file.h"
#include "coordinator/access/token_changes.h"
#include "coordinator/queries.h"
#include "coordinator/rpc/serving.h"
#include "coordinator/store/batch_records.h"
#include "coordinator/submit/batches.h"
#include "coordinator/submit/submission.h"
#include "coordinator/wheelhouse/ranking.h"
#include "coordinator/wheelhouse/wheels.h"
#include "wheelfarm/v1/farm.grpc.pb.h"

namespace wheelfarm {
namespace {

using Context = grpc::ServerContext;

// A stream that waits looks this often whether its caller is still there.
constexpr absl::Duration kWaitSlice = absl::Milliseconds(500);

class FarmService final : public v1::Farm::Service {
 public:
  explicit FarmService(const Farm& farm) : farm_(farm) {}

  grpc::Status Plan(Context* context, const v1::PlanRequest* request, v1::PlanResponse* response) override {
    return Read(*context, [&] { return Reply(PlanOnFarm(farm_, request->request()), response); });
  }

  grpc::Status Submit(Context* context, const v1::SubmitRequest* request, v1::SubmitResponse* response) override {
    return Ask(*context, [&](const Caller& caller) { return Reply(SubmitRequest(farm_, caller, *request), response); });
  }

  grpc::Status RetryJob(Context* context, const v1::RetryJobRequest* request, v1::SubmitResponse* response) override {
    return Ask(*context, [&](const Caller& caller) { return Reply(SubmitAgain(farm_, caller, *request), response); });
  }

  grpc::Status SubmitBatch(Context* context, const v1::SubmitBatchRequest* request, v1::Batch* response) override {
    return Ask(*context,
               [&](const Caller& caller) { return Reply(wheelfarm::SubmitBatch(farm_, caller, *request), response); });
  }

  grpc::Status GetBatch(Context* context, const v1::BatchRequest* request, v1::Batch* response) override {
    return Read(*context, [&] { return Reply(ReadBatch(farm_.database, request->batch_id()), response); });
  }

  grpc::Status CancelBatch(Context* context, const v1::BatchRequest* request, v1::Batch* response) override {
    return Ask(*context, [&](const Caller& caller) {
      return Reply(wheelfarm::CancelBatch(farm_, caller, request->batch_id()), response);
    });
  }

  grpc::Status Upload(Context* context, grpc::ServerReader<v1::Chunk>* reader, v1::Blob* response) override {
    return Stream(Right::kSubmit, *context, [&](const Visit& visit) {
      RETURN_IF_ERROR(farm_.config.source_rules.CheckMaySendCode(visit.caller));
      return Reply(visit.ReceiveBlob(farm_.blobs, kMostWheelBytes, *reader), response);
    });
  }

  grpc::Status GetUpload(Context* context, const v1::UploadRequest* request, v1::Blob* response) override {
    return Ask(*context, [&](const Caller& caller) {
      RETURN_IF_ERROR(farm_.config.source_rules.CheckMaySendCode(caller));
      return Reply<v1::Blob>(PartialUpload(farm_.blobs, *request), response);
    });
  }

  grpc::Status Import(Context* context, const v1::ImportRequest* request, v1::SubmitResponse* response) override {
    return Ask(*context, [&](const Caller& caller) { return Reply(SubmitImport(farm_, caller, *request), response); });
  }

  grpc::Status GetJob(Context* context, const v1::JobRequest* request, v1::Job* response) override {
    return Read(*context, [&] { return Reply(wheelfarm::GetJob(farm_, request->job_id()), response); });
  }

  grpc::Status WatchJob(Context* context, const v1::JobRequest* request, grpc::ServerWriter<v1::Job>* writer) override {
    std::string last_sent;
    return Stream(Right::kRead, *context, [&](const Visit& visit) {
      return Follow(visit, request->job_id(), [&](const v1::Job& job) {
        const std::string bytes = job.SerializeAsString();
        return std::exchange(last_sent, bytes) == bytes ? absl::OkStatus() : visit.Send(*writer, job);
      });
    });
  }

  grpc::Status CancelJob(Context* context, const v1::CancelJobRequest* request, v1::Job* response) override {
    return Ask(*context, [&](const Caller& caller) {
      RETURN_IF_ERROR(farm_.dispatcher.Cancel(request->job_id(), caller, request->for_everyone()));
      return Reply(wheelfarm::GetJob(farm_, request->job_id()), response);
    });
  }

  grpc::Status ListJobs(Context* context, const v1::ListJobsRequest* request, v1::ListJobsResponse* response) override {
    return Read(*context, [&] { return Reply(wheelfarm::ListJobs(farm_, *request), response); });
  }

  grpc::Status ReadLog(Context* context, const v1::ReadLogRequest* request,
                       grpc::ServerWriter<v1::LogChunk>* writer) override {
    return Stream(Right::kRead, *context, [&](const Visit& visit) { return StreamLog(visit, *request, *writer); });
  }

  grpc::Status ListWorkers(Context* context, const v1::ListWorkersRequest* /*request*/,
                           v1::ListWorkersResponse* response) override {
    return Read(*context, [&] { return Reply<v1::ListWorkersResponse>(WorkersNamed(farm_, ""), response); });
  }

  grpc::Status DrainWorker(Context* context, const v1::DrainWorkerRequest* request,
                           v1::ListWorkersResponse* response) override {
    return Serve(Right::kAdminister, farm_, *context, [&](const Visit& visit) {
      RETURN_IF_ERROR(farm_.dispatcher.Drain(*request, visit.caller));
      return Reply<v1::ListWorkersResponse>(WorkersNamed(farm_, request->name()), response);
    });
  }

  grpc::Status ListWheels(Context* context, const v1::ListWheelsRequest* request,
                          v1::ListWheelsResponse* response) override {
    return Read(*context, [&] { return Reply(wheelfarm::ListWheels(farm_, *request), response); });
  }

  grpc::Status RankWheels(Context* context, const v1::RankWheelsRequest* request,
                          v1::RankWheelsResponse* response) override {
    return Read(*context, [&] { return Reply(wheelfarm::RankWheels(farm_, *request), response); });
  }

  grpc::Status GetWheel(Context* context, const v1::WheelRequest* request, v1::Wheel* response) override {
    return Read(*context, [&] { return Reply(wheelfarm::GetWheel(farm_, request->wheel()), response); });
  }

  grpc::Status DownloadWheel(Context* context, const v1::WheelRequest* request,
                             grpc::ServerWriter<v1::Chunk>* writer) override {
    return Stream(Right::kRead, *context, [&](const Visit& visit) {
      ASSIGN_OR_RETURN(const v1::Wheel wheel, wheelfarm::GetWheel(farm_, request->wheel()));
      ASSIGN_OR_RETURN(const Fd file, StartDownload(farm_, visit.caller, wheel));
      return visit.SendFile(file, request->offset(), *writer);
    });
  }

  grpc::Status DownloadProvenance(Context* context, const v1::WheelRequest* request,
                                  grpc::ServerWriter<v1::Chunk>* writer) override {
    return Stream(Right::kRead, *context, [&](const Visit& visit) {
      ASSIGN_OR_RETURN(const v1::Wheel wheel, wheelfarm::GetWheel(farm_, request->wheel()));
      ASSIGN_OR_RETURN(const Fd file, OpenFileOf(farm_, wheel, wheel.provenance_sha256()));
      return visit.SendFile(file, request->offset(), *writer);
    });
  }

  grpc::Status PinWheel(Context* context, const v1::MarkWheelRequest* request, v1::Wheel* response) override {
    return Change(*context, request->undo() ? "unpin" : "pin", "wheel " + request->wheel(),
                  [&] { return Reply(wheelfarm::PinWheel(farm_, *request), response); });
  }

  grpc::Status YankWheel(Context* context, const v1::MarkWheelRequest* request, v1::Wheel* response) override {
    return Change(*context, request->undo() ? "unyank" : "yank", "wheel " + request->wheel(),
                  [&] { return Reply(wheelfarm::YankWheel(farm_, *request), response); });
  }

  grpc::Status CollectGarbage(Context* context, const v1::CollectGarbageRequest* request,
                              v1::CollectGarbageResponse* response) override {
    const auto collect = [&] { return Reply(farm_.keeper.CollectGarbage(request->dry_run()), response); };
    return request->dry_run() ? Administer(*context, collect) : Change(*context, "gc", "the store", collect);
  }

  grpc::Status CheckStore(Context* context, const v1::CheckStoreRequest* request,
                          v1::CheckStoreResponse* response) override {
    return Stream(Right::kAdminister, *context, [&](const Visit& visit) {
      std::mutex mutex;
      const auto go_on = [&] {
        const std::lock_guard lock(mutex);
        return visit.caller.check_still_there();
      };
      const auto check = [&] { return Reply(farm_.keeper.Check(request->repair(), go_on), response); };
      return request->repair() ? Audited(farm_.database, {visit.caller, "repair", "the store"}, check) : check();
    });
  }

  grpc::Status Backup(Context* context, const v1::BackupRequest* request,
                      grpc::ServerWriter<v1::BackupPiece>* writer) override {
    return Stream(Right::kAdminister, *context, [&](const Visit& visit) {
      return farm_.keeper.Backup(*request, [&](const v1::BackupPiece& piece) { return visit.Send(*writer, piece); });
    });
  }

  grpc::Status ListLayers(Context* context, const v1::ListLayersRequest* /*request*/,
                          v1::ListLayersResponse* response) override {
    return Read(*context, [&] { return Reply<v1::ListLayersResponse>(wheelfarm::ListLayers(farm_), response); });
  }

  grpc::Status PurgeJob(Context* context, const v1::JobRequest* request, v1::PurgeJobResponse* response) override {
    return Change(*context, "purge", absl::StrCat("job ", request->job_id()), [&] {
      ASSIGN_OR_RETURN(const v1::Job job, farm_.dispatcher.GetJob(request->job_id()));
      if (!job.has_end_time())
        return absl::FailedPreconditionError(absl::StrCat("job ", job.id(), " may still write more; cancel it first"));
      ASSIGN_OR_RETURN(const int64_t results, farm_.cache.Purge(job.id()));
      ASSIGN_OR_RETURN(const int64_t layers, farm_.layers.Purge(job.id()));
      response->set_cached_results(results);
      response->set_layers(layers);
      response->set_cache_is_external(farm_.config.external_cache.has_value());
      return absl::OkStatus();
    });
  }

  grpc::Status CreateToken(Context* context, const v1::CreateTokenRequest* request,
                           v1::CreateTokenResponse* response) override {
    return Change(*context, "make token",
                  absl::StrCat(request->name(), ", ", EnumWord(v1::Token::Role_Name(request->role()))),
                  [&] { return Reply(wheelfarm::CreateToken(farm_, *request), response); });
  }

  grpc::Status RevokeToken(Context* context, const v1::RevokeTokenRequest* request,
                           v1::RevokeTokenResponse* response) override {
    const absl::StatusOr<Caller> holder = farm_.tokens.Identify("Bearer " + request->name());
    const std::string& name = holder.ok() ? holder->name : request->name();
    return Change(*context, "revoke token", name, [&] { return Reply(wheelfarm::RevokeToken(farm_, name), response); });
  }

  grpc::Status ListTokens(Context* context, const v1::ListTokensRequest* /*request*/,
                          v1::ListTokensResponse* response) override {
    return Administer(*context, [&] { return Reply<v1::ListTokensResponse>(wheelfarm::ListTokens(farm_), response); });
  }

  grpc::Status ListAudit(Context* context, const v1::ListAuditRequest* request,
                         v1::ListAuditResponse* response) override {
    return Administer(*context, [&] { return Reply(wheelfarm::ListAudit(farm_.database, *request), response); });
  }

 private:
  using Handler = absl::FunctionRef<absl::Status()>;

  grpc::Status Read(Context& context, Handler handler) const {
    return Serve(Right::kRead, farm_, context, [&](const Visit&) { return handler(); });
  }

  // The dispatcher audits these, with their changes.
  grpc::Status Ask(Context& context, absl::FunctionRef<absl::Status(const Caller&)> handler) const {
    return Serve(
        Right::kSubmit, farm_, context, [&](const Visit& visit) { return handler(visit.caller); }, Visit::kLasting);
  }

  grpc::Status Administer(Context& context, Handler handler) const {
    return Serve(Right::kAdminister, farm_, context, [&](const Visit&) { return handler(); });
  }

  grpc::Status Change(Context& context, const char* action, const std::string& subject, Handler handler) const {
    return Serve(Right::kAdminister, farm_, context, [&](const Visit& visit) {
      return Audited(farm_.database, {visit.caller, action, subject}, handler);
    });
  }

  grpc::Status Stream(Right right, Context& context, absl::FunctionRef<absl::Status(const Visit&)> handler) const {
    return Serve(right, farm_, context, handler, Visit::kLasting);
  }

  // Shows the job whenever it may have changed, and last when it has ended.
  absl::Status Follow(const Visit& visit, int64_t id, absl::FunctionRef<absl::Status(const v1::Job&)> show) const {
    for (int64_t revision = 0;;) {
      RETURN_IF_ERROR(visit.caller.check_still_there());
      revision = farm_.dispatcher.AwaitChange(id, revision, kWaitSlice);
      ASSIGN_OR_RETURN(const v1::Job job, wheelfarm::GetJob(farm_, id));
      RETURN_IF_ERROR(show(job));
      if (job.has_end_time()) return absl::OkStatus();
    }
  }

  absl::Status StreamLog(const Visit& visit, const v1::ReadLogRequest& request,
                         grpc::ServerWriter<v1::LogChunk>& writer) const {
    ASSIGN_OR_RETURN(const v1::Job first, farm_.dispatcher.GetJob(request.job_id()));
    if (request.offset() < 0) return absl::InvalidArgumentError("offset is negative; give 0 for the whole log");
    RETURN_IF_ERROR(CheckAttemptNumber(first, request.attempt_number()));
    v1::LogChunk chunk;
    chunk.set_attempt_number(request.attempt_number() > 0 ? request.attempt_number()
                                                          : std::max(1, first.attempts_size()));
    chunk.set_offset(request.offset());
    const auto send = [&](absl::string_view piece) {
      if (piece.empty()) return visit.caller.check_still_there();
      chunk.set_data(piece.data(), piece.size());
      absl::Status status = visit.Send(writer, chunk);
      chunk.set_offset(chunk.offset() + std::ssize(piece));
      return status;
    };
    const auto catch_up = [&](const v1::Job& job) {
      while (chunk.attempt_number() <= job.attempts_size()) {
        const v1::Attempt& attempt = job.attempts(chunk.attempt_number() - 1);
        RETURN_IF_ERROR(farm_.logs.Read(attempt.id(), chunk.offset(), send));
        if (!request.follow() || !attempt.has_end_time()) break;
        chunk.set_attempt_number(chunk.attempt_number() + 1);
        chunk.set_offset(0);
      }
      return absl::OkStatus();
    };
    return request.follow() ? Follow(visit, first.id(), catch_up) : catch_up(first);
  }

  const Farm& farm_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeFarmService(const Farm& farm) { return std::make_unique<FarmService>(farm); }

}  // namespace wheelfarm
