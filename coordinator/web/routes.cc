#include "coordinator/web/routes.h"

#include <absl/strings/strip.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "coordinator/web/cache_routes.h"
#include "coordinator/web/pip_index.h"

namespace wheelfarm {
namespace {

struct RouteEntry {
  // One that ends with a slash stands for all that is under it.
  absl::string_view path;
  // Absent if anyone may, or the handler decides.
  std::optional<Right> right;
  bool takes_uploads;
  absl::StatusOr<HttpReply> (*serve)(const Farm&, const HttpRequest&, absl::string_view rest);
};

absl::StatusOr<HttpReply> ServeIndex(const Farm& farm, const HttpRequest& request, absl::string_view rest) {
  return ServePipIndex(farm, request, rest);
}

absl::StatusOr<HttpReply> ServeHealth(const Farm& /*farm*/, const HttpRequest& /*request*/,
                                      absl::string_view /*rest*/) {
  return HttpResponse::Text(200, "ok");
}

constexpr RouteEntry kRoutes[] = {
    {"/cache/", std::nullopt, true, ServeCache},
    {"/healthz", std::nullopt, false, ServeHealth},
    {"/variants/", Right::kRead, false, ServeIndex},
};

absl::StatusOr<HttpReply> Answer(const Farm& farm, const HttpRequest& request) {
  for (const RouteEntry& route : kRoutes) {
    absl::string_view rest = request.path;
    if (!absl::ConsumePrefix(&rest, route.path) || (!rest.empty() && route.path.back() != '/')) continue;
    if (route.right) {
      // pip may send the password that .netrc has for another service of this host, which an open farm must overlook.
      ASSIGN_OR_RETURN(const Caller caller,
                       farm.tokens.Identify(farm.tokens.Require(*route.right, {}).ok() ? "" : request.authorization));
      RETURN_IF_ERROR(farm.tokens.Require(*route.right, caller));
    }
    if (request.method != "GET" && !route.takes_uploads) return absl::UnimplementedError("only GET and HEAD work here");
    return route.serve(farm, request, rest);
  }
  std::vector<std::string> paths;
  for (const RouteEntry& route : kRoutes) paths.emplace_back(route.path);
  return absl::NotFoundError("no such page; this server has " + Listed(paths) +
                             ", and 'wheelfarm wheels --json' gives each wheel's index_url");
}

}  // namespace

HttpReply Route(const Farm& farm, const HttpRequest& request) {
  absl::StatusOr<HttpReply> reply = Answer(farm, request);
  if (!reply.ok()) return HttpResponse::FromStatus(reply.status());
  return *std::move(reply);
}

}  // namespace wheelfarm
