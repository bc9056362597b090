#include "coordinator/routes.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <set>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "coordinator/dashboard/frame.h"
#include "coordinator/dashboard/pages.h"
#include "coordinator/http/api.h"
#include "coordinator/http/cache_routes.h"
#include "coordinator/http/pip_index.h"

namespace wheelfarm {
namespace {

using enum BlockingHandler::Lane;

constexpr absl::string_view kCachePrefix = "/cache/";

// It decides how an error is told.
enum Audience { kTools, kPrograms, kPeople };

struct RouteEntry {
  absl::string_view method;
  // A star stands for one part of the path, and two for all the rest.
  absl::string_view pattern;
  // Absent if anyone may.
  std::optional<Permission> right;
  Audience audience;
  // Absent for what needs no disk. That, and pip, have no limit on their rate.
  std::optional<BlockingHandler::Lane> lane;
  WebHandler serve;
};

absl::StatusOr<HttpResponse> ServeIndex(const WebCall& call) {
  return ServePipIndex(call.farm, call.caller, call.request, call.subject);
}

absl::StatusOr<HttpResponse> ServeHealth(const WebCall& /*call*/) { return HttpResponse::Text(200, "ok"); }
absl::StatusOr<HttpResponse> ServeStatic(const WebCall& call) { return call.files.Static(call.subject); }

constexpr RouteEntry kRoutes[] = {
    {"GET", "/healthz", {}, kTools, {}, ServeHealth},
    {"GET", "/variants/**", Permission::kRead, kTools, kIndex, ServeIndex},
    {"GET", "/static/*", {}, kTools, {}, ServeStatic},
    {"GET", "/metrics", Permission::kRead, kTools, kPages, ApiMetrics},

    {"GET", "/api/v1/plan", Permission::kRead, kPrograms, kPages, ApiPlan},
    {"GET", "/api/v1/jobs", Permission::kRead, kPrograms, kPages, ApiJobs},
    {"GET", "/api/v1/jobs/*", Permission::kRead, kPrograms, kPages, ApiJob},
    {"GET", "/api/v1/jobs/*/log", Permission::kRead, kPrograms, kScans, ApiLog},
    {"GET", "/api/v1/jobs/*/log/search", Permission::kRead, kPrograms, kScans, ApiLogSearch},
    {"GET", "/api/v1/jobs/*/log/line", Permission::kRead, kPrograms, kScans, ApiLogLine},
    {"GET", "/api/v1/batches/*", Permission::kRead, kPrograms, kPages, ApiBatch},
    {"GET", "/api/v1/wheels", Permission::kRead, kPrograms, kPages, ApiWheels},
    {"GET", "/api/v1/wheels/*", Permission::kRead, kPrograms, kPages, ApiWheel},
    {"GET", "/api/v1/wheels/*/file", Permission::kRead, kPrograms, kPages, ApiWheelFile},
    {"GET", "/api/v1/wheels/*/provenance", Permission::kRead, kPrograms, kPages, ApiProvenance},
    {"GET", "/api/v1/ranking", Permission::kRead, kPrograms, kPages, ApiRanking},
    {"GET", "/api/v1/workers", Permission::kRead, kPrograms, kPages, ApiWorkers},
    {"GET", "/api/v1/layers", Permission::kRead, kPrograms, kPages, ApiLayers},
    {"GET", "/api/v1/history", Permission::kRead, kPrograms, kPages, ApiHistory},
    {"GET", "/api/v1/events", Permission::kRead, kPrograms, kPages, ApiEvents},
    {"GET", "/api/v1/tokens", Permission::kAdminister, kPrograms, kPages, ApiTokens},
    {"GET", "/api/v1/audit", Permission::kAdminister, kPrograms, kPages, ApiAudit},

    {"GET", "/", Permission::kRead, kPeople, kPages, OverviewPage},
    {"GET", "/jobs", Permission::kRead, kPeople, kPages, JobsPage},
    {"GET", "/jobs/*", Permission::kRead, kPeople, kPages, JobPage},
    {"GET", "/wheels", Permission::kRead, kPeople, kPages, WheelsPage},
    {"POST", "/wheels", Permission::kRead, kPeople, kPages, WheelsPage},
    {"GET", "/wheels/*", Permission::kRead, kPeople, kPages, WheelPage},
    {"GET", "/workers", Permission::kRead, kPeople, kPages, WorkersPage},
    {"GET", "/request", Permission::kRead, kPeople, kPages, RequestPage},
    {"POST", "/request", Permission::kRead, kPeople, kPages, RequestPage},
    {"GET", "/sign-in", {}, kPeople, kPages, SignInPage},
    {"POST", "/sign-in", {}, kPeople, kPages, SignIn},
    {"POST", "/sign-out", {}, kPeople, kPages, SignOut},
    {"POST", "/submit", Permission::kSubmit, kPeople, kChanges, SubmitForm},
    {"POST", "/jobs/*/cancel", Permission::kSubmit, kPeople, kChanges, CancelForm},
    {"POST", "/jobs/*/retry", Permission::kSubmit, kPeople, kChanges, RetryForm},
    {"POST", "/jobs/*/share", Permission::kSubmit, kPeople, kChanges, ShareForm},
    {"POST", "/wheels/*/yank", Permission::kSubmit, kPeople, kChanges, YankForm},
};

// What stands for the stars, if the path fits.
std::optional<absl::string_view> Match(absl::string_view pattern, absl::string_view path) {
  const std::size_t star = pattern.find('*');
  if (star == absl::string_view::npos) return pattern == path ? std::optional<absl::string_view>("") : std::nullopt;
  if (!absl::ConsumePrefix(&path, pattern.substr(0, star))) return std::nullopt;
  if (absl::EndsWith(pattern, "**")) return path;
  const bool fits =
      absl::ConsumeSuffix(&path, pattern.substr(star + 1)) && !path.empty() && !absl::StrContains(path, '/');
  return fits ? std::optional(path) : std::nullopt;
}

// A browser adds its session to every request. pip may send the password that .netrc has for another service of this
// host, which a route that is open to all must overlook.
absl::Status Identify(const RouteEntry& route, WebCall& call) {
  const Services& farm = call.farm;
  call.session = farm.sessions.Find(FieldValue(call.request.cookies, SessionCookieName(farm)), absl::Now());
  if (call.session && !farm.tokens.IdentifyByDigest(call.session->token_sha256).ok()) call.session.reset();
  // A browser also sends a password by itself, for another site's form too, so a change needs a session.
  const bool has_token = !call.request.authorization.empty() && route.lane != kChanges;
  const std::string sha256 = call.session ? call.session->token_sha256
                             : has_token  ? Sha256Hex(TokenInHeader(call.request.authorization))
                                          : "";
  const absl::StatusOr<Caller> known = sha256.empty() ? Caller() : farm.tokens.IdentifyByDigest(sha256);
  call.caller = known.value_or(Caller());
  call.caller.address = call.request.address;
  call.caller.check_connected = [&farm, sha256 = known.ok() ? sha256 : "", session = call.session] {
    const bool has_ended = farm.stop.cancelled() || (!sha256.empty() && !farm.tokens.IdentifyByDigest(sha256).ok()) ||
                           (session && !farm.sessions.Find(session->cookie, absl::Now()));
    return has_ended ? absl::CancelledError("the coordinator is stopping, or the token has ended") : absl::OkStatus();
  };
  const absl::Status allowed = route.right ? farm.tokens.Require(*route.right, call.caller) : absl::OkStatus();
  return allowed.ok() || known.ok() ? allowed : known.status();
}

HttpResponse Refusal(const WebCall& call, Audience audience, const absl::Status& status) {
  if (audience == kPeople) return ErrorPage(call, status);
  HttpResponse response = HttpResponse::FromStatus(status);
  if (audience == kPrograms) {
    v1::HttpError error;
    error.set_code(absl::StatusCodeToString(status.code()));
    error.set_message(PrintableLine(status.message(), 6000));
    response.body = JsonResponse(error).body;
    response.headers["Content-Type"] = "application/json";
  }
  // The dashboard's own script must not bring up the browser's dialog.
  if (!FieldValue(call.request.cookies, SessionCookieName(call.farm)).empty())
    response.headers.erase("WWW-Authenticate");
  return response;
}

HttpResponse Serve(const RouteEntry& route, const WebCall& call) {
  const absl::Status genuine = route.lane == kChanges ? CheckOwnForm(call) : absl::OkStatus();
  absl::StatusOr<HttpResponse> response = genuine.ok() ? route.serve(call) : genuine;
  if (!response.ok()) response = Refusal(call, route.audience, response.status());
  if (route.lane && route.lane != kIndex) response->headers.emplace("Cache-Control", "no-store");
  response->file_may_be_cold = true;
  return *std::move(response);
}

FormLimits& FormLimitsFor(const WebCall& call) {
  static FormLimits strangers{1 << 20, 32 << 20};
  static FormLimits users{1 << 20, 32 << 20};
  static FormLimits patchers{16 << 20, 128 << 20};
  if (!call.session) return strangers;
  return call.farm.config.source_policy.CheckMaySendCode(call.caller).ok() ? patchers : users;
}

HttpReply Admit(const RouteEntry& route, WebCall call) {
  absl::Status allowed = Identify(route, call);
  if (allowed.ok() && route.method == "POST") allowed = CheckSameSite(call);
  if (!allowed.ok()) return Refusal(call, route.audience, allowed);
  if (!route.lane) return Serve(route, call);
  if (route.lane == kIndex)
    return BlockingHandler{kIndex, [&route, call](const HttpFields&) { return Serve(route, call); }};
  absl::StatusOr<std::unique_ptr<RateLimiter::Permit>> permit = call.farm.calls.Admit(call.caller, nullptr);
  if (!permit.ok()) {
    HttpResponse response = Refusal(call, route.audience == kPeople ? kTools : route.audience, permit.status());
    response.status = 429;
    return response;
  }
  call.permit = *std::move(permit);
  FormLimits* form_limits = route.method == "POST" ? &FormLimitsFor(call) : nullptr;
  const auto run = [&route, call = std::move(call)](const HttpFields& form) mutable {
    if (route.method == "POST") call.fields = form;
    return Serve(route, call);
  };
  return BlockingHandler{*route.lane, run, form_limits};
}

HttpResponse NoRoute(WebCall call, bool has_other_method) {
  std::set<std::string> patterns = {absl::StrCat(kCachePrefix, "**")};
  for (const RouteEntry& route : kRoutes) patterns.emplace(route.pattern);
  const Audience audience = absl::StartsWith(call.request.path, "/api/")          ? kPrograms
                            : absl::StrContains(call.request.accept, "text/html") ? kPeople
                                                                                  : kTools;
  Identify(kRoutes[0], call).IgnoreError();  // Only for the page's heading.
  if (has_other_method)
    return Refusal(call, audience,
                   absl::UnimplementedError("that method does not work here; programs make changes over gRPC"));
  const std::string others = audience == kPeople ? "" : "; this server has " + absl::StrJoin(patterns, " ");
  return Refusal(call, audience, absl::NotFoundError("no such page" + others));
}

}  // namespace

HttpReply Route(const Services& farm, const DashboardFiles& files, const HttpRequest& request) {
  if (absl::string_view rest = request.path; absl::ConsumePrefix(&rest, kCachePrefix)) {
    absl::StatusOr<HttpReply> reply = ServeCache(farm, request, rest);  // It has credentials of its own.
    return reply.ok() ? *std::move(reply) : HttpResponse::FromStatus(reply.status());
  }
  WebCall call{.farm = farm, .files = files, .request = request, .fields = request.query};
  bool has_other_method = false;
  for (const RouteEntry& route : kRoutes) {
    const std::optional<absl::string_view> subject = Match(route.pattern, request.path);
    has_other_method = has_other_method || subject;
    if (!subject || route.method != request.method) continue;
    call.subject = std::string(*subject);
    return Admit(route, std::move(call));
  }
  return NoRoute(std::move(call), has_other_method);
}

}  // namespace wheelfarm
