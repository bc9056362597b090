#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "common/http/server.h"
#include "coordinator/auth/rate_limiter.h"
#include "coordinator/auth/sessions.h"
#include "coordinator/auth/source_policy.h"
#include "coordinator/auth/tokens.h"

namespace wheelfarm {

// How users reach the coordinator's HTTP port.
struct Site {
  // The name includes the port, since two farms may share a host.
  std::string SessionCookieName() const { return "wheelfarm-" + std::to_string(http_port); }

  std::string public_url;
  int http_port = 0;
  // Reads need a token too.
  bool is_private = false;
  // The CA of the coordinator's certificate, or empty if the coordinator was given none.
  std::string ca_pem;
};

// A request that has been admitted. A stream may keep a copy.
struct WebCall {
  HttpRequest request;
  // The part of the path that matched the star in the route's pattern.
  std::string subject;
  // Its check_connected fails once the token or the session has ended, or the farm stops.
  Caller caller;
  std::optional<Session> session;
  // The query, or for a POST the form.
  HttpFields fields;
  std::shared_ptr<RateLimiter::Permit> permit;
};

struct Route {
  enum ErrorFormat { kText, kJson, kHtml };
  using Handler = std::function<absl::StatusOr<HttpResponse>(const WebCall&)>;

  absl::string_view method;
  // One star matches one segment of the path, and two stars match all the rest.
  absl::string_view pattern;
  // It is absent if anyone may use the route.
  std::optional<Permission> permission;
  ErrorFormat error_format;
  // It is absent for a handler that needs no disk. Those routes, and pip's, have no rate limit.
  std::optional<BlockingHandler::Lane> lane;
  Handler handler;
};

// Finds a request's route, checks its caller's permission and rate, and guards forms against other sites. It is
// thread-safe.
class Router {
 public:
  // Paths under this prefix have their own credentials. `serve_cache` gets the path with the prefix removed.
  static constexpr absl::string_view kCachePrefix = "/cache/";

  struct Handlers {
    std::vector<Route> routes;
    std::function<absl::StatusOr<HttpReply>(const HttpRequest&, absl::string_view path)> serve_cache;
    std::function<HttpResponse(const WebCall&, const absl::Status&)> error_page;
  };

  Router(Handlers handlers, Site site, const Tokens& tokens, const Sessions& sessions, RateLimiter& limiter,
         const SourcePolicy& source_policy, const CancellationToken& stop)
      : handlers_(std::move(handlers)),
        site_(std::move(site)),
        tokens_(tokens),
        sessions_(sessions),
        limiter_(limiter),
        source_policy_(source_policy),
        stop_(stop) {}

  HttpReply Serve(const HttpRequest& request) const;

 private:
  absl::Status Identify(const Route& route, WebCall& call) const;
  absl::Status CheckSameSite(const WebCall& call) const;
  HttpReply Admit(const Route& route, WebCall call) const;
  FormLimits& FormLimitsFor(const WebCall& call) const;
  HttpResponse RunHandler(const Route& route, const WebCall& call) const;
  HttpResponse ErrorResponse(const WebCall& call, Route::ErrorFormat format, const absl::Status& status) const;
  HttpResponse NoRoute(WebCall call, bool has_other_method) const;

  const Handlers handlers_;
  const Site site_;
  const Tokens& tokens_;
  const Sessions& sessions_;
  RateLimiter& limiter_;
  const SourcePolicy& source_policy_;
  const CancellationToken& stop_;
};

// Returns PERMISSION_DENIED unless the form carries the session's secret.
absl::Status CheckOwnForm(const WebCall& call);

HttpResponse JsonResponse(const google::protobuf::Message& message);

}  // namespace wheelfarm
