#include <absl/algorithm/container.h>
#include <absl/time/clock.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/identity.h"
#include "common/wheel/report.h"
#include "coordinator/rpc/serving.h"
#include "coordinator/wheelhouse/publication.h"
#include "wheelfarm/v1/workers.grpc.pb.h"

namespace wheelfarm {
namespace {

using Context = grpc::ServerContext;

constexpr int64_t kMostLayerBytes = int64_t{64} << 30;

absl::Status CheckWellFormed(const v1::SyncRequest& request) {
  bool plain =
      IsPlainName(request.worker().id()) && IsPlainName(request.worker().name()) && IsPlainName(request.run_id());
  for (const v1::Toolchain& toolchain : request.worker().toolchains()) {
    plain = plain && IsPlainName(toolchain.name());
  }
  if (plain) return absl::OkStatus();
  return absl::InvalidArgumentError("a worker's ids and names must be 1 to 64 letters, digits, dots or dashes");
}

class WorkersService final : public v1::Workers::Service {
 public:
  explicit WorkersService(const Farm& farm) : farm_(farm) {}

  grpc::Status Sync(Context* context, const v1::SyncRequest* request, v1::SyncResponse* response) override {
    return ServeAs(Role::kWorker, farm_, *context, [&] {
      RETURN_IF_ERROR(CheckWellFormed(*request));
      RETURN_IF_ERROR(farm_.dispatcher.Sync(*request));
      *response = AwaitNews(*context, *request);
      if (context->IsCancelled()) farm_.dispatcher.Disconnect(*request);
      return absl::OkStatus();
    });
  }

  grpc::Status AppendLog(Context* context, const v1::AppendLogRequest* request,
                         v1::AppendLogResponse* response) override {
    return ServeAs(Role::kWorker, farm_, *context, [&] {
      const auto check_running = [&] { return farm_.dispatcher.JobOfAttempt(request->attempt_id()).status(); };
      ASSIGN_OR_RETURN(const int64_t size,
                       farm_.logs.Append(request->attempt_id(), request->offset(), request->data(), check_running));
      farm_.dispatcher.NoteProgress(request->attempt_id(), request->progress());
      response->set_size_bytes(size);
      return absl::OkStatus();
    });
  }

  grpc::Status DownloadSource(Context* context, const v1::DownloadSourceRequest* request,
                              grpc::ServerWriter<v1::Chunk>* writer) override {
    return ServeAs(Role::kWorker, farm_, *context, [&] {
      ASSIGN_OR_RETURN(const v1::Job job, farm_.dispatcher.JobOfAttempt(request->attempt_id()));
      if (!absl::c_linear_search(StoredInputs(job.spec()), request->sha256()) &&
          request->sha256() != job.kept_wheel().file().sha256())
        return absl::NotFoundError("the job's spec names no such file");
      ASSIGN_OR_RETURN(const Fd file, farm_.blobs.OpenBlob(request->sha256()));
      return SendFile(file, request->offset(), *writer);
    });
  }

  grpc::Status FindLayers(Context* context, const v1::FindLayersRequest* request,
                          v1::FindLayersResponse* response) override {
    return ServeAs(Role::kWorker, farm_, *context, [&] {
      RETURN_IF_ERROR(farm_.dispatcher.JobOfAttempt(request->attempt_id()).status());
      ASSIGN_OR_RETURN(const std::vector<v1::StoredLayer> found,
                       farm_.layers.Find({request->keys().begin(), request->keys().end()}));
      response->mutable_layers()->Assign(found.begin(), found.end());
      return absl::OkStatus();
    });
  }

  grpc::Status DownloadLayer(Context* context, const v1::DownloadSourceRequest* request,
                             grpc::ServerWriter<v1::Chunk>* writer) override {
    return ServeAs(Role::kWorker, farm_, *context, [&] {
      RETURN_IF_ERROR(farm_.dispatcher.JobOfAttempt(request->attempt_id()).status());
      int64_t to_skip = std::max<int64_t>(0, request->offset());  // All of it is read, to see that it is whole.
      return farm_.layers.Send(request->sha256(), [&](absl::string_view piece) {
        const int64_t skipped = std::min(to_skip, std::ssize(piece));
        to_skip -= skipped;
        return skipped == std::ssize(piece) ? absl::OkStatus() : SendChunk(*writer, piece.substr(skipped));
      });
    });
  }

  grpc::Status UploadLayer(Context* context, grpc::ServerReader<v1::Chunk>* reader, v1::Blob* response) override {
    return ServeAs(Role::kWorker, farm_, *context, [&] {
      return Reply(ReceiveBlob(farm_.layers.files(), kMostLayerBytes, *context, *reader), response);
    });
  }

  grpc::Status KeepLayers(Context* context, const v1::KeepLayersRequest* request,
                          v1::KeepLayersResponse* /*response*/) override {
    return ServeAs(Role::kWorker, farm_, *context, [&] {
      ASSIGN_OR_RETURN(const v1::Job job, farm_.dispatcher.JobOfAttempt(request->attempt_id()));
      return farm_.layers.Keep({request->layers().begin(), request->layers().end()}, job.id());
    });
  }

  grpc::Status OpenCache(Context* context, const v1::OpenCacheRequest* request,
                         v1::OpenCacheResponse* response) override {
    return ServeAs(Role::kWorker, farm_, *context, [&] {
      ASSIGN_OR_RETURN(*response, farm_.dispatcher.OpenCache(request->attempt_id(), request->toolchain_fingerprint()));
      response->set_http_port(farm_.http_port);
      if (const auto& external = farm_.config.external_cache) {
        response->set_external_url(external->url);
        response->set_authorization(external->authorization);
      }
      return absl::OkStatus();
    });
  }

  grpc::Status UploadWheel(Context* context, grpc::ServerReader<v1::Chunk>* reader, v1::Blob* response) override {
    return ServeAs(Role::kWorker, farm_, *context,
                   [&] { return Reply(ReceiveBlob(farm_.blobs, kMostWheelBytes, *context, *reader), response); });
  }

  grpc::Status GetUpload(Context* context, const v1::UploadRequest* request, v1::Blob* response) override {
    return ServeAs(Role::kWorker, farm_, *context,
                   [&] { return Reply<v1::Blob>(PartialUpload(farm_.blobs, *request), response); });
  }

  grpc::Status KeepWheel(Context* context, const v1::KeepWheelRequest* request,
                         v1::KeepWheelResponse* /*response*/) override {
    return ServeAs(Role::kWorker, farm_, *context, [&] { return wheelfarm::KeepWheel(farm_, *request); });
  }

  grpc::Status FinishAttempt(Context* context, const v1::FinishAttemptRequest* request,
                             v1::FinishAttemptResponse* /*response*/) override {
    return ServeAs(Role::kWorker, farm_, *context, [&] { return Finish(*request); });
  }

 private:
  v1::SyncResponse AwaitNews(const Context& context, const v1::SyncRequest& request) const {
    const absl::Time deadline =
        absl::Now() + (request.wait() ? farm_.dispatcher.sync_interval() : absl::ZeroDuration());
    while (true) {
      Dispatcher::Orders orders = farm_.dispatcher.AwaitOrders(request, std::min(kWaitSlice, deadline - absl::Now()));
      if (orders.is_news || context.IsCancelled() || absl::Now() >= deadline) return std::move(orders.response);
    }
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
};

}  // namespace

std::unique_ptr<grpc::Service> MakeWorkersService(const Farm& farm) { return std::make_unique<WorkersService>(farm); }

}  // namespace wheelfarm
