#include "worker/relay/cache_relay.h"

namespace wheelfarm {
namespace {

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

HttpReply Relay(CacheClient& cache, const fs::path& spool, const HttpRequest& request) {
  const std::optional<CacheKey> key = CacheKey::FromPath(request.path);
  if (!key || (request.method != "GET" && request.method != "PUT")) {
    return HttpResponse::Text(400, "this port serves only GET and PUT of /ac/HASH and /cas/HASH");
  }
  if (request.method == "PUT") return std::make_unique<RelayedUpload>(cache, SpooledBody(*key, spool));
  std::optional<SpooledBody> body = cache.Get(*key, spool);
  return body ? std::move(*body).ToResponse() : HttpResponse::Text(404, "miss");
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> StartCacheRelay(Fd listener, CacheClient& cache, const fs::path& spool) {
  return HttpServer::Start(std::move(listener), HttpServer::Threads::kOnePerConnection,
                           [&cache, spool](const HttpRequest& request) { return Relay(cache, spool, request); });
}

}  // namespace wheelfarm
