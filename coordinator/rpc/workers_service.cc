#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/checks/report.h"
#include "common/net/endpoint.h"
#include "common/spec/identity.h"
#include "coordinator/artifacts/publication.h"
#include "coordinator/rpc/sync_long_poll.h"
#include "coordinator/rpc/transfers.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMaxLayerBytes = int64_t{64} << 30;
// Of a request about an attempt. One that keeps 20,000 downloads is under half of it.
constexpr std::size_t kMaxRequestBytes = 8 << 20;
// Of one that stays with its job.
constexpr std::size_t kMaxReportBytes = 1 << 20;
constexpr std::size_t kMaxProgressBytes = 1 << 10;
// Each is synced, so on a large farm workers are asked to gather more for each.
constexpr std::size_t kLogPiecesPerSecond = 500;

absl::Status CheckWellFormed(const v1::SyncRequest& request) {
  const v1::Worker& worker = request.worker();
  const auto has_plain_name = [](const v1::Toolchain& toolchain) { return IsValidName(toolchain.name()); };
  if (!IsValidName(worker.name()) || !IsValidName(request.run_id()) ||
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

class WorkersService final : public Service {
 public:
  WorkersService(const Services& farm, AnonymousReads& turns)
      : Service("wheelfarm.v1.Workers", farm, turns),
        farm_(farm),
        syncs_(farm, std::bind_front(&WorkersService::RecordHeartbeat, this)) {
    AddWithoutThread("Sync", [this](grpc::CallbackServerContext* context) { return syncs_.Begin(*context); });
    AddForOwner("AppendLog", &WorkersService::AppendLog);
    AddForOwner("DownloadSource", &WorkersService::DownloadSource);
    AddForOwner("FindLayers", &WorkersService::FindLayers);
    AddForOwner("DownloadLayer", &WorkersService::DownloadLayer);
    AddForOwner("KeepLayers", &WorkersService::KeepLayers);
    AddForOwner("OpenCache", &WorkersService::OpenCache);
    AddForOwner("KeepWheel", &WorkersService::KeepWheel);
    AddForOwner("FinishAttempt", &WorkersService::FinishAttempt, kMaxReportBytes);
    AddUpload("UploadLayer", farm.layers.files(), kMaxLayerBytes);
    AddUpload("UploadWheel", farm.blobs, kMaxWheelBytes);
    Add<v1::UploadRequest>({"GetUpload", Permission::kWork},
                           [&farm](const Caller&, const auto& request) { return PartialUpload(farm.blobs, request); });
  }

 private:
  // For a call about one attempt.
  template <typename Request>
  void AddForOwner(const char* name, absl::Status (WorkersService::*handler)(const CallContext&, const Request&) const,
                   std::size_t max_bytes = kMaxRequestBytes) {
    AddStream<Request>({name, Permission::kWork, Method::kCancellable, max_bytes},
                       [this, handler](const CallContext& visit, const Request& request) {
                         RETURN_IF_ERROR(farm_.scheduler.CheckOwner(request.attempt_id(), visit.caller.worker_id));
                         return (this->*handler)(visit, request);
                       });
  }

  void AddUpload(const char* name, const BlobStore& blobs, int64_t max_bytes) {
    AddRaw({name, Permission::kWork, Method::kCancellable, kMaxChunkBytes},
           [this, &blobs, max_bytes](const CallContext& visit) {
             RETURN_IF_ERROR(farm_.scheduler.CheckHasAttempt(visit.caller.worker_id));
             return visit.Reply(ReceiveBlob(visit, blobs, max_bytes, [](int64_t) { return absl::OkStatus(); }));
           });
  }

  absl::Status RecordHeartbeat(const CallContext& visit, const v1::SyncRequest& request) const {
    RETURN_IF_ERROR(CheckWellFormed(request));
    RETURN_IF_ERROR(farm_.scheduler.Sync(request, visit.caller));
    // A revocation that came in between has not seen this worker.
    absl::Status known = farm_.tokens.Identify(Metadata(*visit.context, "authorization")).status();
    if (!known.ok()) farm_.scheduler.Disconnect(visit.caller.worker_id, request.run_id());
    return known;
  }

  absl::Status AppendLog(const CallContext& visit, const v1::AppendLogRequest& request) const {
    if (request.progress().ByteSizeLong() > kMaxProgressBytes)
      return absl::InvalidArgumentError("the Progress is over the limit of 1 KiB");
    const auto check_running = [&] { return farm_.scheduler.CheckRunning(request.attempt_id()); };
    ASSIGN_OR_RETURN(const int64_t size,
                     farm_.logs.Append(request.attempt_id(), request.offset(), request.data(), check_running));
    const std::size_t running = farm_.scheduler.RecordProgress(request.attempt_id(), request.progress());
    v1::AppendLogResponse response;
    response.set_size_bytes(size);
    response.set_pause_ms(static_cast<int>(1000 * running / kLogPiecesPerSecond));
    return visit.Reply(response);
  }

  absl::Status DownloadSource(const CallContext& visit, const v1::DownloadSourceRequest& request) const {
    ASSIGN_OR_RETURN(const v1::Job job, farm_.scheduler.JobOfAttempt(request.attempt_id()));
    if (!absl::c_linear_search(StoredInputs(job.spec()), request.sha256()) &&
        request.sha256() != job.kept_wheel().file().sha256())
      return absl::NotFoundError("the job's spec names no such file");
    ASSIGN_OR_RETURN(const Fd file, farm_.blobs.OpenBlob(request.sha256()));
    return SendFile(visit, file, request.offset());
  }

  absl::Status FindLayers(const CallContext& visit, const v1::FindLayersRequest& request) const {
    RETURN_IF_ERROR(farm_.scheduler.CheckRunning(request.attempt_id()));
    ASSIGN_OR_RETURN(const std::vector<v1::StoredLayer> found,
                     farm_.layers.Find({request.keys().begin(), request.keys().end()}));
    v1::FindLayersResponse response;
    response.mutable_layers()->Assign(found.begin(), found.end());
    return visit.Reply(response);
  }

  absl::Status DownloadLayer(const CallContext& visit, const v1::DownloadSourceRequest& request) const {
    RETURN_IF_ERROR(farm_.scheduler.CheckRunning(request.attempt_id()));
    int64_t to_skip = std::max<int64_t>(0, request.offset());  // All of it is read, to see that it is whole.
    return farm_.layers.Send(request.sha256(), [&](absl::string_view piece) {
      const int64_t skipped = std::min(to_skip, std::ssize(piece));
      to_skip -= skipped;
      return skipped == std::ssize(piece) ? absl::OkStatus() : SendChunk(visit, piece.substr(skipped));
    });
  }

  absl::Status KeepLayers(const CallContext& visit, const v1::KeepLayersRequest& request) const {
    ASSIGN_OR_RETURN(const v1::Job job, farm_.scheduler.JobOfAttempt(request.attempt_id()));
    RETURN_IF_ERROR(farm_.layers.Keep({request.layers().begin(), request.layers().end()}, job.id()));
    return visit.Reply(v1::KeepLayersResponse());
  }

  absl::Status OpenCache(const CallContext& visit, const v1::OpenCacheRequest& request) const {
    // The same for a repeated call, though the farm keeps neither it nor the key.
    const std::string token =
        Sha256Hex(absl::StrCat("cache ", Metadata(*visit.context, kWorkerKeyHeader), " ", request.attempt_id()));
    ASSIGN_OR_RETURN(
        const std::vector<std::string> namespaces,
        farm_.scheduler.OpenCache(request.attempt_id(), request.toolchain_fingerprint(), Sha256Hex(token)));
    v1::OpenCacheResponse response;
    response.mutable_namespaces()->Assign(namespaces.begin(), namespaces.end());
    response.set_authorization("Bearer " + token);
    response.set_http_port(farm_.http_port);
    if (const auto& external = farm_.config.external_cache) {
      response.set_external_url(external->url);
      response.set_authorization(external->authorization);
    }
    return visit.Reply(response);
  }

  absl::Status KeepWheel(const CallContext& visit, const v1::KeepWheelRequest& request) const {
    RETURN_IF_ERROR(wheelfarm::KeepWheel(farm_, request));
    return visit.Reply(v1::KeepWheelResponse());
  }

  absl::Status FinishAttempt(const CallContext& visit, const v1::FinishAttemptRequest& request) const {
    RETURN_IF_ERROR(Finish(request));
    return visit.Reply(v1::FinishAttemptResponse());
  }

  absl::Status Finish(const v1::FinishAttemptRequest& request) const {
    AttemptEnd end{request.state(), PrintableLine(request.failure()), request.progress(), request.report()};
    end.diagnosis = request.diagnosis();
    switch (request.state()) {
      case v1::Attempt::SUCCEEDED:
        if (const absl::StatusOr<v1::Job> job = farm_.scheduler.JobOfAttempt(request.attempt_id());
            job.ok() && !job->preflight() && job->gpu_check_of().empty()) {
          ASSIGN_OR_RETURN(end.wheel, ValidateForPublish(*job, request, farm_.blobs));
        }
        [[fallthrough]];
      case v1::Attempt::FAILED:
      case v1::Attempt::WORKER_FAULT:
      case v1::Attempt::HANDED_BACK:
        return farm_.scheduler.EndAttempt(request.attempt_id(), std::move(end));
      default:
        return absl::InvalidArgumentError("state must be SUCCEEDED, FAILED, WORKER_FAULT or HANDED_BACK");
    }
  }

  const Services& farm_;
  SyncLongPoll syncs_;
};

}  // namespace

std::unique_ptr<Service> MakeWorkersService(const Services& farm, AnonymousReads& turns) {
  return std::make_unique<WorkersService>(farm, turns);
}

}  // namespace wheelfarm
