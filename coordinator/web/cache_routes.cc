#include "coordinator/web/cache_routes.h"

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

absl::Status Authorize(const Farm& farm, const std::string& authorization, const std::string& name_space) {
  const std::optional<std::string> granted = farm.dispatcher.CacheNamespace(TokenInHeader(authorization));
  if (!granted) return farm.tokens.Require(Role::kAdmin, authorization);
  return *granted == name_space ? absl::OkStatus() : absl::PermissionDeniedError("this token is for another namespace");
}

class CacheUpload : public HttpUpload {
 public:
  CacheUpload(const BazelCache& cache, std::string name_space, CacheKey key, BlobStore::Writer writer)
      : cache_(cache), name_space_(std::move(name_space)), key_(std::move(key)), writer_(std::move(writer)) {}

  absl::Status Write(absl::string_view bytes) override { return writer_.Write(bytes); }
  HttpResponse Finish() override { return HttpResponse::FromStatus(cache_.FinishPut(name_space_, key_, writer_)); }

 private:
  const BazelCache& cache_;
  std::string name_space_;
  CacheKey key_;
  BlobStore::Writer writer_;
};

}  // namespace

absl::StatusOr<HttpReply> ServeCache(const Farm& farm, const HttpRequest& request, absl::string_view path) {
  const std::string name_space(path.substr(0, path.find('/')));
  const std::optional<CacheKey> key = CacheKey::FromPath(path.substr(name_space.size()));
  if (!IsPlainName(name_space) || !key) {
    return absl::InvalidArgumentError(
        "not a cache path; use /cache/NAMESPACE/ac/SHA256 or /cache/NAMESPACE/cas/SHA256");
  }
  RETURN_IF_ERROR(Authorize(farm, request.authorization, name_space));
  if (request.method == "GET") {
    ASSIGN_OR_RETURN(Fd file, farm.cache.Get(name_space, *key));
    return HttpResponse::File(std::move(file));
  }
  if (request.method != "PUT") return absl::UnimplementedError("only GET, HEAD and PUT work here");
  ASSIGN_OR_RETURN(BlobStore::Writer writer, farm.cache.StartPut(*key));
  return HttpReply(std::make_unique<CacheUpload>(farm.cache, name_space, *key, std::move(writer)));
}

}  // namespace wheelfarm
