#include "worker/cache_relay/cache_relay.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

// This is long enough for the coordinator to restart.
constexpr absl::Duration kMaxCacheWait = absl::Seconds(10);
// A restart of the coordinator may break one round of delivery, and be over before the coordinator is next called.
constexpr int kDeliveryRounds = 2;

class RelayedUpload : public HttpUpload {
 public:
  RelayedUpload(CacheClient& cache, SpooledBody body) : cache_(cache), body_(std::move(body)) {}

  absl::Status Write(absl::string_view bytes) override {
    body_.Append(bytes);
    return absl::OkStatus();
  }

  HttpResponse Finish() override {
    cache_.Put(std::move(body_));
    return {};
  }

 private:
  CacheClient& cache_;
  SpooledBody body_;
};

HttpReply Relay(CacheClient& cache, const fs::path& temp_directory, const HttpRequest& request) {
  const std::optional<CacheKey> key = CacheKey::FromPath(request.path);
  if (!key || (request.method != "GET" && request.method != "PUT")) {
    return HttpResponse::Text(400, "this port serves only GET and PUT of /ac/HASH and /cas/HASH");
  }
  if (request.method == "PUT") return std::make_unique<RelayedUpload>(cache, SpooledBody(*key, temp_directory));
  std::optional<SpooledBody> body = cache.Get(*key, temp_directory);
  return body ? std::move(*body).ToResponse() : HttpResponse::Text(404, "miss");
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> StartCacheRelay(Fd listener, CacheClient& cache,
                                                            const fs::path& temp_directory) {
  return HttpServer::Start(
      std::move(listener), HttpServer::Threads::kOnePerConnection,
      [&cache, temp_directory](const HttpRequest& request) { return Relay(cache, temp_directory, request); });
}

CacheSession::~CacheSession() {
  if (client_ == nullptr) return;
  DeliverSpooled();
  if (client_->was_ever_down())
    task_.log.Print("the shared cache at " + url_ + " did not always answer, which cost time");
  if (client_->was_ever_full()) {
    task_.log.Print(
        "the shared cache is full, so some results were not stored; its limit is cache_mb in the coordinator's config, "
        "or the room on its disk");
  }
  client_.reset();
  const auto [waiting, delivered, dropped] = spool_->counts();
  if (const int64_t all = waiting + delivered + dropped; all > 0) {
    task_.log.Print(absl::StrCat("uploads held for the shared cache: ", all, ", of which ", delivered,
                                 " were delivered and ", all - delivered, " dropped"));
  }
}

// If the cache fails while the coordinator answers, the cache is down by itself. Otherwise the cause may be the network
// or a restart, which are worth waiting for.
void CacheSession::DeliverSpooled() {
  const int64_t waiting = spool_->counts().waiting;
  if (waiting == 0 || task_.stop.cancelled()) return;
  task_.log.Print(absl::StrCat("uploads still to deliver to the shared cache: ", waiting));
  int rounds = 0;
  int64_t delivered = spool_->counts().delivered;
  do {
    if (const int64_t so_far = spool_->counts().delivered; std::exchange(delivered, so_far) != so_far) rounds = 0;
    const absl::Status reached = RetryUntilStopped(task_.stop, [&] {
      absl::Status status = locate_(fingerprint_).status();
      if (absl::IsUnavailable(status)) rounds = 0;
      return status;
    });
    if (!reached.ok()) return;
  } while (++rounds <= kDeliveryRounds && !client_->AwaitDelivery());
}

void CacheSession::StartRelay(Fd listener) {
  opened_ = std::async(std::launch::async, &CacheSession::Open, this, std::move(listener));
}

absl::Status CacheSession::AwaitOpen() {
  opened_.wait();
  if (!unlogged_line_.empty()) task_.log.Print(std::exchange(unlogged_line_, ""));
  return opened_.get();
}

void CacheSession::CloseRelay() {
  AwaitOpen().IgnoreError();
  relay_.reset();
}

absl::Status CacheSession::Open(Fd listener) {
  ASSIGN_OR_RETURN(fingerprint_, compute_fingerprint_());
  absl::StatusOr<CacheEndpoint> endpoint;
  RETURN_IF_ERROR(RetryUntilStopped(task_.stop, [&] { return (endpoint = locate_(fingerprint_)).status(); }));
  url_ = endpoint->url;
  unlogged_line_ = "the toolchain's fingerprint is " + fingerprint_;
  // The spool is beside the sandbox's directory, so that it does not count against the build's disk limit.
  spool_ = std::make_unique<UploadSpool>(directory_ / "held-uploads", UploadSpool::Limits::ForDiskOf(directory_));
  client_ = std::make_unique<CacheClient>(*endpoint, kMaxCacheWait, *spool_, task_.stop);
  ASSIGN_OR_RETURN(relay_, StartCacheRelay(std::move(listener), *client_, directory_));
  return absl::OkStatus();
}

}  // namespace wheelfarm
