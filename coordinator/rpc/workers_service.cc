#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/checks/report.h"
#include "common/net/address.h"
#include "common/spec/identity.h"
#include "common/spec/job_kind.h"
#include "coordinator/artifacts/publication.h"
#include "coordinator/rpc/methods.h"
#include "coordinator/rpc/reported_profile.h"
#include "coordinator/rpc/sync_long_poll.h"
#include "coordinator/rpc/transfers.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMaxLayerBytes = int64_t{64} << 30;
// This limits a request about an attempt. One that stores 20,000 downloads is under half of it.
constexpr std::size_t kMaxRequestBytes = 8 << 20;
// These limit what is stored with a job.
constexpr std::size_t kMaxReportBytes = 1 << 20;
constexpr std::size_t kMaxProgressBytes = 1 << 10;
// Each piece of a log is synced to disk, so on a large farm workers are asked to send fewer and larger ones.
constexpr std::size_t kLogPiecesPerSecond = 500;

absl::Status CheckWellFormed(const v1::SyncRequest& request) {
  const v1::Worker& worker = request.worker();
  const auto has_plain_name = [](const v1::Toolchain& toolchain) { return IsValidName(toolchain.name()); };
  if (!IsValidName(worker.name()) || !IsValidName(request.run_id()) ||
      !absl::c_all_of(worker.toolchains(), has_plain_name))
    return absl::InvalidArgumentError("a worker's ids and names must be 1 to 64 letters, digits, dots or dashes");
  // Within these limits, no sum or product of the scheduler's overflows.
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

class WorkerMethods : public std::enable_shared_from_this<WorkerMethods> {
 public:
  WorkerMethods(Service& service, Scheduler& scheduler, const BlobStore& blobs, LogStore& logs, LayerStore& layers,
                HelperPool& helpers, WorkerSettings settings)
      : service_(service),
        scheduler_(scheduler),
        queue_(scheduler.reader()),
        blobs_(blobs),
        logs_(logs),
        layers_(layers),
        helpers_(helpers),
        settings_(std::move(settings)),
        long_poll_(service, scheduler, helpers, settings_.sync_interval,
                   std::bind_front(&WorkerMethods::RecordHeartbeat, this)) {}

  // The service owns this object from then on, through the handler of Sync.
  void Register() {
    service_.AddWithoutThread("Sync", [self = shared_from_this()](grpc::CallbackServerContext* context) {
      return self->long_poll_.Begin(*context);
    });
    AddForOwner("AppendLog", &WorkerMethods::AppendLog);
    AddForOwnerOrHelper("DownloadSource", &WorkerMethods::DownloadSource);
    AddForOwnerOrHelper("FindLayers", &WorkerMethods::FindLayers);
    AddForOwnerOrHelper("DownloadLayer", &WorkerMethods::DownloadLayer);
    AddForOwner("KeepLayers", &WorkerMethods::KeepLayers);
    AddForOwner("OpenCache", &WorkerMethods::OpenCache);
    AddForOwner("KeepWheel", &WorkerMethods::KeepWheel);
    AddForOwner("GetLabTest", &WorkerMethods::GetLabTest);
    AddForOwner("FinishAttempt", &WorkerMethods::FinishAttempt, kMaxReportBytes);
    AddUpload("UploadLayer", layers_.files(), kMaxLayerBytes);
    AddUpload("UploadWheel", blobs_, kMaxWheelBytes);
    service_.Add<v1::UploadRequest>({"GetUpload", Permission::kWork}, [this](const Caller&, const auto& request) {
      return PartialUpload(blobs_, request);
    });
  }

 private:
  // Adds a method that only the worker that runs the request's attempt may call.
  template <typename Request>
  void AddForOwner(const char* name, absl::Status (WorkerMethods::*handler)(const CallContext&, const Request&) const,
                   std::size_t max_bytes = kMaxRequestBytes) {
    service_.AddStream<Request>({name, Permission::kWork, Method::kCancellable, max_bytes},
                                [this, handler](const CallContext& call, const Request& request) {
                                  RETURN_IF_ERROR(queue_.CheckOwner(request.attempt_id(), call.caller.worker_id));
                                  return (this->*handler)(call, request);
                                });
  }

  template <typename Request>
  void AddForOwnerOrHelper(const char* name,
                           absl::Status (WorkerMethods::*handler)(const CallContext&, const Request&) const) {
    service_.AddStream<Request>({name, Permission::kWork, Method::kCancellable, kMaxRequestBytes},
                                [this, handler](const CallContext& call, const Request& request) {
                                  if (!helpers_.IsHelping(call.caller.worker_id, request.attempt_id()))
                                    RETURN_IF_ERROR(queue_.CheckOwner(request.attempt_id(), call.caller.worker_id));
                                  return (this->*handler)(call, request);
                                });
  }

  void AddUpload(const char* name, const BlobStore& blobs, int64_t max_bytes) {
    service_.AddRaw({name, Permission::kWork, Method::kCancellable, kMaxChunkBytes},
                    [this, &blobs, max_bytes](const CallContext& call) {
                      RETURN_IF_ERROR(queue_.CheckHasAttempt(call.caller.worker_id));
                      return call.Reply(ReceiveBlob(call, blobs, max_bytes, [](int64_t) { return absl::OkStatus(); }));
                    });
  }

  absl::Status RecordHeartbeat(const CallContext& call, const v1::SyncRequest& request) const {
    RETURN_IF_ERROR(CheckWellFormed(request));
    RETURN_IF_ERROR(scheduler_.Sync(request, call.caller));
    // A revocation that came in between has not seen this worker.
    absl::Status known = service_.CheckTokenStillValid(call);
    if (!known.ok()) scheduler_.Disconnect(call.caller.worker_id, request.run_id());
    return known;
  }

  absl::Status AppendLog(const CallContext& call, const v1::AppendLogRequest& request) const {
    if (request.progress().ByteSizeLong() > kMaxProgressBytes)
      return absl::InvalidArgumentError("the Progress is over the limit of 1 KiB");
    const auto check_running = [&] { return queue_.CheckRunning(request.attempt_id()); };
    ASSIGN_OR_RETURN(const int64_t size,
                     logs_.Append(request.attempt_id(), request.offset(), request.data(), check_running));
    const std::size_t running = scheduler_.RecordProgress(request.attempt_id(), request.progress());
    v1::AppendLogResponse response;
    response.set_size_bytes(size);
    response.set_pause_ms(static_cast<int>(1000 * running / kLogPiecesPerSecond));
    return call.Reply(response);
  }

  absl::Status DownloadSource(const CallContext& call, const v1::DownloadSourceRequest& request) const {
    ASSIGN_OR_RETURN(const v1::Job job, queue_.JobOfAttempt(request.attempt_id()));
    if (!absl::c_linear_search(StoredInputs(job.spec()), request.sha256()) &&
        request.sha256() != job.kept_wheel().file().sha256())
      return absl::NotFoundError("the job's spec names no such file");
    ASSIGN_OR_RETURN(const Fd file, blobs_.OpenBlob(request.sha256()));
    return SendFile(call, file, request.offset());
  }

  absl::Status FindLayers(const CallContext& call, const v1::FindLayersRequest& request) const {
    RETURN_IF_ERROR(queue_.CheckRunning(request.attempt_id()));
    ASSIGN_OR_RETURN(const std::vector<v1::StoredLayer> found,
                     layers_.Find({request.keys().begin(), request.keys().end()}));
    v1::FindLayersResponse response;
    response.mutable_layers()->Assign(found.begin(), found.end());
    return call.Reply(response);
  }

  absl::Status DownloadLayer(const CallContext& call, const v1::DownloadSourceRequest& request) const {
    RETURN_IF_ERROR(queue_.CheckRunning(request.attempt_id()));
    int64_t to_skip = std::max<int64_t>(0, request.offset());  // All of it is read, to see that it is whole.
    return layers_.Send(request.sha256(), [&](absl::string_view piece) {
      const int64_t skipped = std::min(to_skip, std::ssize(piece));
      to_skip -= skipped;
      return skipped == std::ssize(piece) ? absl::OkStatus() : SendChunk(call, piece.substr(skipped));
    });
  }

  absl::Status KeepLayers(const CallContext& call, const v1::KeepLayersRequest& request) const {
    ASSIGN_OR_RETURN(const v1::Job job, queue_.JobOfAttempt(request.attempt_id()));
    RETURN_IF_ERROR(layers_.Add({request.layers().begin(), request.layers().end()}, job.id()));
    return call.Reply(v1::KeepLayersResponse());
  }

  absl::Status OpenCache(const CallContext& call, const v1::OpenCacheRequest& request) const {
    // A repeated call derives the same token, though the farm stores neither the token nor the key.
    const std::string token =
        Sha256Hex(absl::StrCat("cache ", Metadata(*call.context, kWorkerKeyHeader), " ", request.attempt_id()));
    ASSIGN_OR_RETURN(const std::vector<std::string> namespaces,
                     scheduler_.OpenCache(request.attempt_id(), request.toolchain_fingerprint(), Sha256Hex(token)));
    v1::OpenCacheResponse response;
    response.mutable_namespaces()->Assign(namespaces.begin(), namespaces.end());
    response.set_authorization("Bearer " + token);
    response.set_http_port(settings_.http_port);
    if (const auto& external = settings_.external_cache) {
      response.set_external_url(external->url);
      response.set_authorization(external->authorization);
    }
    if (settings_.has_helpers) {
      response.set_helper_slots(helpers_.CountSlots(request.attempt_id(), queue_.AvailableHelpers()) +
                                settings_.extra_helper_slots);
    }
    return call.Reply(response);
  }

  absl::Status KeepWheel(const CallContext& call, const v1::KeepWheelRequest& request) const {
    RETURN_IF_ERROR(wheelfarm::KeepWheel(scheduler_, blobs_, request));
    return call.Reply(v1::KeepWheelResponse());
  }

  absl::Status GetLabTest(const CallContext& call, const v1::LabTestRequest& request) const {
    RETURN_IF_ERROR(queue_.CheckRunning(request.attempt_id()));
    return call.Reply(settings_.lab_test);
  }

  absl::Status FinishAttempt(const CallContext& call, const v1::FinishAttemptRequest& request) const {
    RETURN_IF_ERROR(Finish(request));
    return call.Reply(v1::FinishAttemptResponse());
  }

  absl::Status Finish(const v1::FinishAttemptRequest& request) const {
    AttemptEnd end{request.state(), PrintableLine(request.failure()), request.progress(), request.report()};
    end.diagnosis = request.diagnosis();
    end.profile = BoundedProfile(request.profile());
    switch (request.state()) {
      case v1::Attempt::SUCCEEDED:
        if (const absl::StatusOr<v1::Job> job = queue_.JobOfAttempt(request.attempt_id());
            job.ok() && MakesWheel(KindOf(*job))) {
          ASSIGN_OR_RETURN(end.wheel, ValidateForPublish(*job, request, blobs_, !settings_.lab_test.name().empty()));
        }
        [[fallthrough]];
      case v1::Attempt::FAILED:
      case v1::Attempt::WORKER_FAULT:
      case v1::Attempt::HANDED_BACK:
        return scheduler_.EndAttempt(request.attempt_id(), std::move(end));
      default:
        return absl::InvalidArgumentError("state must be SUCCEEDED, FAILED, WORKER_FAULT or HANDED_BACK");
    }
  }

  Service& service_;
  Scheduler& scheduler_;
  const QueueReader& queue_;
  const BlobStore& blobs_;
  LogStore& logs_;
  LayerStore& layers_;
  HelperPool& helpers_;
  const WorkerSettings settings_;
  SyncLongPoll long_poll_;
};

}  // namespace

void AddWorkerMethods(Service& service, Scheduler& scheduler, const BlobStore& blobs, LogStore& logs,
                      LayerStore& layers, HelperPool& helpers, const WorkerSettings& settings) {
  std::make_shared<WorkerMethods>(service, scheduler, blobs, logs, layers, helpers, settings)->Register();
}

}  // namespace wheelfarm
