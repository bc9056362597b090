#include "worker/relay/cache_relay.h"

namespace wheelfarm {
namespace {

class RelayedUpload : public HttpUpload {
 public:
  RelayedUpload(CacheClient& cache, CacheKey key, Fd spooled)
      : cache_(cache), key_(std::move(key)), spooled_(std::move(spooled)) {}

  absl::Status Write(absl::string_view bytes) override {
    if (spooled_.valid() && !WriteAll(spooled_, bytes).ok()) spooled_.Close();
    return absl::OkStatus();
  }

  HttpResponse Finish() override {
    if (spooled_.valid()) cache_.Put(key_, spooled_);
    return HttpResponse::Text(200, "ok");
  }

 private:
  CacheClient& cache_;
  CacheKey key_;
  Fd spooled_;
};

HttpReply Relay(CacheClient& cache, const fs::path& spool, const HttpRequest& request) {
  const std::optional<CacheKey> key = CacheKey::FromPath(request.path);
  if (!key || (request.method != "GET" && request.method != "PUT")) {
    return HttpResponse::Text(400, "this port serves only GET and PUT of /ac/HASH and /cas/HASH");
  }
  absl::StatusOr<TempFile> file = TempFile::Create(spool);
  Fd spooled = file.ok() ? std::move(*file).Detach() : Fd();
  if (request.method == "PUT") return std::make_unique<RelayedUpload>(cache, *key, std::move(spooled));
  if (spooled.valid() && cache.Get(*key, spooled)) return HttpResponse::File(std::move(spooled));
  return HttpResponse::Text(404, "miss");
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> StartCacheRelay(Fd listener, CacheClient& cache, const fs::path& spool) {
  return HttpServer::Start(std::move(listener), HttpServer::Threads::kOnePerConnection,
                           [&cache, spool](const HttpRequest& request) { return Relay(cache, spool, request); });
}

}  // namespace wheelfarm
