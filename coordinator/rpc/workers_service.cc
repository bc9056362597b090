#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/rpc/endpoint.h"
#include "common/spec/identity.h"
#include "common/wheel/report.h"
#include "coordinator/rpc/held_syncs.h"
#include "coordinator/wheelhouse/publication.h"
#include "wheelfarm/v1/workers.grpc.pb.h"

namespace wheelfarm {
namespace {

using Context = grpc::ServerContext;

constexpr int64_t kMostLayerBytes = int64_t{64} << 30;
constexpr std::size_t kMostSyncBytes = 256 << 10;
// Of any other request. One that keeps 20,000 downloads is under half of it.
constexpr std::size_t kMostRequestBytes = 8 << 20;
// Of one that stays with its job.
constexpr std::size_t kMostReportBytes = 1 << 20;
// Each is synced, so on a large farm workers are asked to gather more for each.
constexpr std::size_t kLogPiecesPerSecond = 500;

absl::Status CheckSize(const google::protobuf::Message& message, std::size_t most_bytes) {
  if (message.ByteSizeLong() <= most_bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the ", message.GetDescriptor()->name(), " is over the limit of ", most_bytes >> 10, " KiB"));
}

absl::Status CheckWellFormed(const v1::SyncRequest& request) {
  RETURN_IF_ERROR(CheckSize(request, kMostSyncBytes));
  const v1::Worker& worker = request.worker();
  const auto has_plain_name = [](const v1::Toolchain& toolchain) { return IsPlainName(toolchain.name()); };
  if (!IsPlainName(worker.name()) || !IsPlainName(request.run_id()) ||
      !absl::c_all_of(worker.toolchains(), has_plain_name))
    return absl::InvalidArgumentError("a worker's ids and names must be 1 to 64 letters, digits, dots or dashes");
  // Within these, no sum or product of the scheduler's overflows.
  const auto is_sane = [](int cores, int64_t memory_mb, int64_t disk_mb) {
    return std::min<int64_t>({cores, memory_mb, disk_mb}) >= 0 && cores <= 1 << 20 && memory_mb <= int64_t{1} << 32 &&
           disk_mb <= int64_t{1} << 44;
  };
  const auto is_sane_share = [&](const v1::Share& share) {
    return is_sane(share.cores(), share.memory_mb(), share.disk_mb());
  };
  const v1::Machine& machine = worker.machine();
  if (!is_sane(machine.cores(), machine.memory_mb(), machine.free_disk_mb()) ||
      !absl::c_all_of(worker.shares(), is_sane_share))
    return absl::InvalidArgumentError("a worker's cores, memory or disk are negative, or more than any machine has");
  if (absl::c_any_of(worker.folder(), [](const v1::Layer& entry) { return entry.origins().empty(); }))
    return absl::InvalidArgumentError("each entry of a worker's folder needs its origin");
  return absl::OkStatus();
}

class WorkersService final : public v1::Workers::WithCallbackMethod_Sync<v1::Workers::Service> {
 public:
  explicit WorkersService(const Farm& farm)
      : farm_(farm), syncs_(farm.dispatcher, farm.config.policy.sync_interval()) {}

  grpc::ServerUnaryReactor* Sync(grpc::CallbackServerContext* context, const v1::SyncRequest* request,
                                 v1::SyncResponse* response) override {
    absl::StatusOr<Visit> visit = Visit::Begin(Right::kWork, farm_, *context, Visit::kLasting);
    absl::Status status = visit.ok() ? CheckWellFormed(*request) : visit.status();
    if (status.ok()) status = farm_.dispatcher.Sync(*request, visit->caller);
    if (status.ok()) {  // A revocation that came in between has not seen this worker.
      status = farm_.tokens.Identify(Metadata(*context, "authorization")).status();
      if (!status.ok()) farm_.dispatcher.Disconnect(visit->caller.worker_id, request->run_id());
    }
    if (status.ok()) return syncs_.Hold(*std::move(visit), *request, *response);
    if (visit.ok()) visit->ticket.reset();  // The context ends with the call.
    grpc::ServerUnaryReactor* refusal = context->DefaultReactor();
    refusal->Finish(ToGrpc(status));
    return refusal;
  }

  grpc::Status AppendLog(Context* context, const v1::AppendLogRequest* request,
                         v1::AppendLogResponse* response) override {
    return ServeOwner(*context, *request, [&](const Visit&) {
      RETURN_IF_ERROR(CheckSize(request->progress(), 1 << 10));
      const auto check_running = [&] { return farm_.dispatcher.CheckRunning(request->attempt_id()); };
      ASSIGN_OR_RETURN(const int64_t size,
                       farm_.logs.Append(request->attempt_id(), request->offset(), request->data(), check_running));
      const std::size_t running = farm_.dispatcher.NoteProgress(request->attempt_id(), request->progress());
      response->set_size_bytes(size);
      response->set_pause_ms(static_cast<int>(1000 * running / kLogPiecesPerSecond));
      return absl::OkStatus();
    });
  }

  grpc::Status DownloadSource(Context* context, const v1::DownloadSourceRequest* request,
                              grpc::ServerWriter<v1::Chunk>* writer) override {
    return ServeOwner(*context, *request, [&](const Visit& visit) {
      ASSIGN_OR_RETURN(const v1::Job job, farm_.dispatcher.JobOfAttempt(request->attempt_id()));
      if (!absl::c_linear_search(StoredInputs(job.spec()), request->sha256()) &&
          request->sha256() != job.kept_wheel().file().sha256())
        return absl::NotFoundError("the job's spec names no such file");
      ASSIGN_OR_RETURN(const Fd file, farm_.blobs.OpenBlob(request->sha256()));
      return visit.SendFile(file, request->offset(), *writer);
    });
  }

  grpc::Status FindLayers(Context* context, const v1::FindLayersRequest* request,
                          v1::FindLayersResponse* response) override {
    return ServeOwner(*context, *request, [&](const Visit&) {
      RETURN_IF_ERROR(farm_.dispatcher.CheckRunning(request->attempt_id()));
      ASSIGN_OR_RETURN(const std::vector<v1::StoredLayer> found,
                       farm_.layers.Find({request->keys().begin(), request->keys().end()}));
      response->mutable_layers()->Assign(found.begin(), found.end());
      return absl::OkStatus();
    });
  }

  grpc::Status DownloadLayer(Context* context, const v1::DownloadSourceRequest* request,
                             grpc::ServerWriter<v1::Chunk>* writer) override {
    return ServeOwner(*context, *request, [&](const Visit& visit) {
      RETURN_IF_ERROR(farm_.dispatcher.CheckRunning(request->attempt_id()));
      int64_t to_skip = std::max<int64_t>(0, request->offset());  // All of it is read, to see that it is whole.
      return farm_.layers.Send(request->sha256(), [&](absl::string_view piece) {
        const int64_t skipped = std::min(to_skip, std::ssize(piece));
        to_skip -= skipped;
        return skipped == std::ssize(piece) ? absl::OkStatus() : visit.SendChunk(*writer, piece.substr(skipped));
      });
    });
  }

  grpc::Status UploadLayer(Context* context, grpc::ServerReader<v1::Chunk>* reader, v1::Blob* response) override {
    return ServeUpload(*context, farm_.layers.files(), kMostLayerBytes, *reader, response);
  }

  grpc::Status KeepLayers(Context* context, const v1::KeepLayersRequest* request,
                          v1::KeepLayersResponse* /*response*/) override {
    return ServeOwner(*context, *request, [&](const Visit&) {
      ASSIGN_OR_RETURN(const v1::Job job, farm_.dispatcher.JobOfAttempt(request->attempt_id()));
      return farm_.layers.Keep({request->layers().begin(), request->layers().end()}, job.id());
    });
  }

  grpc::Status OpenCache(Context* context, const v1::OpenCacheRequest* request,
                         v1::OpenCacheResponse* response) override {
    return ServeOwner(*context, *request, [&](const Visit&) {
      // The same for a repeated call, though the farm keeps neither it nor the key.
      const std::string token =
          Sha256Hex(absl::StrCat("cache ", Metadata(*context, kWorkerKeyHeader), " ", request->attempt_id()));
      ASSIGN_OR_RETURN(
          const std::vector<std::string> namespaces,
          farm_.dispatcher.OpenCache(request->attempt_id(), request->toolchain_fingerprint(), Sha256Hex(token)));
      response->mutable_namespaces()->Assign(namespaces.begin(), namespaces.end());
      response->set_authorization("Bearer " + token);
      response->set_http_port(farm_.http_port);
      if (const auto& external = farm_.config.external_cache) {
        response->set_external_url(external->url);
        response->set_authorization(external->authorization);
      }
      return absl::OkStatus();
    });
  }

  grpc::Status UploadWheel(Context* context, grpc::ServerReader<v1::Chunk>* reader, v1::Blob* response) override {
    return ServeUpload(*context, farm_.blobs, kMostWheelBytes, *reader, response);
  }

  grpc::Status GetUpload(Context* context, const v1::UploadRequest* request, v1::Blob* response) override {
    return Serve(Right::kWork, farm_, *context,
                 [&](const Visit&) { return Reply<v1::Blob>(PartialUpload(farm_.blobs, *request), response); });
  }

  grpc::Status KeepWheel(Context* context, const v1::KeepWheelRequest* request,
                         v1::KeepWheelResponse* /*response*/) override {
    return ServeOwner(*context, *request, [&](const Visit&) { return wheelfarm::KeepWheel(farm_, *request); });
  }

  grpc::Status FinishAttempt(Context* context, const v1::FinishAttemptRequest* request,
                             v1::FinishAttemptResponse* /*response*/) override {
    return ServeOwner(*context, *request, [&](const Visit&) {
      RETURN_IF_ERROR(CheckSize(*request, kMostReportBytes));
      return Finish(*request);
    });
  }

 private:
  // For a call about one attempt.
  template <typename Request>
  grpc::Status ServeOwner(Context& context, const Request& request,
                          absl::FunctionRef<absl::Status(const Visit&)> handler) const {
    const auto if_own = [&](const Visit& visit) {
      RETURN_IF_ERROR(CheckSize(request, kMostRequestBytes));
      RETURN_IF_ERROR(farm_.dispatcher.CheckOwner(request.attempt_id(), visit.caller.worker_id));
      return handler(visit);
    };
    return Serve(Right::kWork, farm_, context, if_own, Visit::kLasting);
  }

  grpc::Status ServeUpload(Context& context, const BlobStore& blobs, int64_t most_bytes,
                           grpc::ServerReader<v1::Chunk>& reader, v1::Blob* response) const {
    const auto receive = [&](const Visit& visit) {
      RETURN_IF_ERROR(farm_.dispatcher.CheckHasAttempt(visit.caller.worker_id));
      return Reply(visit.ReceiveBlob(blobs, most_bytes, reader), response);
    };
    return Serve(Right::kWork, farm_, context, receive, Visit::kLasting);
  }

  absl::Status Finish(const v1::FinishAttemptRequest& request) const {
    AttemptEnd end{request.state(), PrintableLine(request.failure()), request.progress(), request.report()};
    end.diagnosis = request.diagnosis();
    switch (request.state()) {
      case v1::Attempt::SUCCEEDED:
        if (const absl::StatusOr<v1::Job> job = farm_.dispatcher.JobOfAttempt(request.attempt_id());
            job.ok() && !job->preflight() && job->gpu_check_of().empty()) {
          ASSIGN_OR_RETURN(end.wheel, ExamineForPublication(*job, request, farm_.blobs));
        }
        [[fallthrough]];
      case v1::Attempt::FAILED:
      case v1::Attempt::WORKER_FAULT:
      case v1::Attempt::HANDED_BACK:
        return farm_.dispatcher.EndAttempt(request.attempt_id(), std::move(end));
      default:
        return absl::InvalidArgumentError("state must be SUCCEEDED, FAILED, WORKER_FAULT or HANDED_BACK");
    }
  }

  const Farm& farm_;
  HeldSyncs syncs_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeWorkersService(const Farm& farm) { return std::make_unique<WorkersService>(farm); }

}  // namespace wheelfarm
