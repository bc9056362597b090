#include "coordinator/web/routes.h"

#include <absl/strings/strip.h>

#include "coordinator/web/cache_routes.h"
#include "coordinator/web/pip_index.h"

namespace wheelfarm {
namespace {

absl::StatusOr<HttpReply> Answer(const Farm& farm, const HttpRequest& request) {
  absl::string_view path = request.path;
  if (absl::ConsumePrefix(&path, "/cache/")) return ServeCache(farm, request, path);
  if (request.method != "GET") return absl::UnimplementedError("only GET and HEAD work here");
  if (absl::ConsumePrefix(&path, "/variants/")) return ServePipIndex(farm, request, path);
  if (path == "/healthz") return HttpResponse::Text(200, "ok");
  return absl::NotFoundError("no such page; 'wheelfarm wheels --json' gives each wheel's index_url");
}

}  // namespace

HttpReply Route(const Farm& farm, const HttpRequest& request) {
  absl::StatusOr<HttpReply> reply = Answer(farm, request);
  if (!reply.ok()) return HttpResponse::FromStatus(reply.status());
  return *std::move(reply);
}

}  // namespace wheelfarm
