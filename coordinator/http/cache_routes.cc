#include "coordinator/http/cache_routes.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "coordinator/api/cache_access.h"

namespace wheelfarm {
namespace {

HttpResponse Respond(absl::StatusOr<CachedBytes> found) {
  if (!found.ok()) return HttpResponse::FromStatus(found.status());
  return found->file.valid() ? HttpResponse::File(std::move(found->file))
                             : HttpResponse::Bytes(std::move(found->bytes));
}

HttpReply GetFromCache(BazelCache& cache, const CacheGrant& grant, const CacheKey& key) {
  absl::StatusOr<CachedBytes> found = cache.Get(grant, key, IoMode::kNonBlocking);
  if (!absl::IsUnavailable(found.status())) return Respond(std::move(found));
  return BlockingHandler{BlockingHandler::kDisk, [&cache, grant, key](const HttpFields&) {
                           return Respond(cache.Get(grant, key, IoMode::kBlocking));
                         }};
}

class CachePut : public HttpUpload {
 public:
  explicit CachePut(std::unique_ptr<CacheUpload> upload) : upload_(std::move(upload)) {}

  bool TryReserveSpace(std::size_t bytes) override {
    return !absl::IsUnavailable(upload_->ReserveSpace(bytes, IoMode::kNonBlocking));
  }
  absl::Status ReserveSpace(std::size_t bytes) override { return upload_->ReserveSpace(bytes, IoMode::kBlocking); }
  absl::Status Write(absl::string_view bytes) override { return upload_->Write(bytes); }
  HttpResponse Finish() override {
    const absl::Status status = upload_->Finish();
    upload_.reset();  // A failed upload's space is free before its sender hears of the failure.
    return status.ok() ? HttpResponse{} : HttpResponse::FromStatus(status);
  }

 private:
  std::unique_ptr<CacheUpload> upload_;
};

}  // namespace

absl::StatusOr<HttpReply> ServeCache(BazelCache& cache, const CacheGrants& grants, const Tokens& tokens,
                                     const HttpRequest& request, absl::string_view path) {
  const std::string name_space(path.substr(0, path.find('/')));
  const std::optional<CacheKey> key = CacheKey::FromPath(path.substr(name_space.size()));
  if (!IsValidName(name_space) || !key) {
    return absl::InvalidArgumentError(
        "not a cache path; use /cache/NAMESPACE/ac/SHA256 or /cache/NAMESPACE/cas/SHA256");
  }
  ASSIGN_OR_RETURN(const CacheGrant grant, AuthorizeCache(grants, tokens, request.authorization, name_space));
  if (request.method == "GET") return GetFromCache(cache, grant, *key);
  if (request.method != "PUT") return absl::UnimplementedError("only GET, HEAD and PUT work here");
  return HttpReply(std::make_unique<CachePut>(cache.StartPut(grant, *key, request.content_length)));
}

}  // namespace wheelfarm
