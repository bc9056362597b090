#include "coordinator/web/routes.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <set>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "coordinator/web/api.h"
#include "coordinator/web/cache_routes.h"
#include "coordinator/web/dashboard/frame.h"
#include "coordinator/web/dashboard/pages.h"
#include "coordinator/web/pip_index.h"

namespace wheelfarm {
namespace {

using enum HttpSlowWork::Lane;

constexpr absl::string_view kCachePrefix = "/cache/";

// It decides how an error is told.
enum Audience { kTools, kPrograms, kPeople };

struct RouteEntry {
  absl::string_view method;
  // A star stands for one part of the path, and two for all the rest.
  absl::string_view pattern;
  // Absent if anyone may.
  std::optional<Right> right;
  Audience audience;
  // Absent for what needs no disk. That, and pip, have no limit on their rate.
  std::optional<HttpSlowWork::Lane> lane;
  WebHandler serve;
};

absl::StatusOr<HttpResponse> ServeIndex(const WebCall& call) {
  return ServePipIndex(call.farm, call.caller, call.request, call.subject);
}

absl::StatusOr<HttpResponse> ServeHealth(const WebCall& /*call*/) { return HttpResponse::Text(200, "ok"); }
absl::StatusOr<HttpResponse> ServeStatic(const WebCall& call) { return call.files.Static(call.subject); }

constexpr RouteEntry kRoutes[] = {
    {"GET", "/healthz", {}, kTools, {}, ServeHealth},
    {"GET", "/variants/**", Right::kRead, kTools, kIndex, ServeIndex},
    {"GET", "/static/*", {}, kTools, {}, ServeStatic},
    {"GET", "/metrics", Right::kRead, kTools, kPages, ApiMetrics},

    {"GET", "/api/v1/plan", Right::kRead, kPrograms, kPages, ApiPlan},
    {"GET", "/api/v1/jobs", Right::kRead, kPrograms, kPages, ApiJobs},
    {"GET", "/api/v1/jobs/*", Right::kRead, kPrograms, kPages, ApiJob},
    {"GET", "/api/v1/jobs/*/log", Right::kRead, kPrograms, kScans, ApiLog},
    {"GET", "/api/v1/jobs/*/log/search", Right::kRead, kPrograms, kScans, ApiLogSearch},
    {"GET", "/api/v1/jobs/*/log/line", Right::kRead, kPrograms, kScans, ApiLogLine},
    {"GET", "/api/v1/batches/*", Right::kRead, kPrograms, kPages, ApiBatch},
    {"GET", "/api/v1/wheels", Right::kRead, kPrograms, kPages, ApiWheels},
    {"GET", "/api/v1/wheels/*", Right::kRead, kPrograms, kPages, ApiWheel},
    {"GET", "/api/v1/wheels/*/file", Right::kRead, kPrograms, kPages, ApiWheelFile},
    {"GET", "/api/v1/wheels/*/provenance", Right::kRead, kPrograms, kPages, ApiProvenance},
    {"GET", "/api/v1/ranking", Right::kRead, kPrograms, kPages, ApiRanking},
    {"GET", "/api/v1/workers", Right::kRead, kPrograms, kPages, ApiWorkers},
    {"GET", "/api/v1/layers", Right::kRead, kPrograms, kPages, ApiLayers},
    {"GET", "/api/v1/history", Right::kRead, kPrograms, kPages, ApiHistory},
    {"GET", "/api/v1/events", Right::kRead, kPrograms, kPages, ApiEvents},
    {"GET", "/api/v1/tokens", Right::kAdminister, kPrograms, kPages, ApiTokens},
    {"GET", "/api/v1/audit", Right::kAdminister, kPrograms, kPages, ApiAudit},

    {"GET", "/", Right::kRead, kPeople, kPages, OverviewPage},
    {"GET", "/jobs", Right::kRead, kPeople, kPages, JobsPage},
    {"GET", "/jobs/*", Right::kRead, kPeople, kPages, JobPage},
    {"GET", "/wheels", Right::kRead, kPeople, kPages, WheelsPage},
    {"POST", "/wheels", Right::kRead, kPeople, kPages, WheelsPage},
    {"GET", "/wheels/*", Right::kRead, kPeople, kPages, WheelPage},
    {"GET", "/workers", Right::kRead, kPeople, kPages, WorkersPage},
    {"GET", "/request", Right::kRead, kPeople, kPages, RequestPage},
    {"POST", "/request", Right::kRead, kPeople, kPages, RequestPage},
    {"GET", "/sign-in", {}, kPeople, kPages, SignInPage},
    {"POST", "/sign-in", {}, kPeople, kPages, SignIn},
    {"POST", "/sign-out", {}, kPeople, kPages, SignOut},
    {"POST", "/submit", Right::kSubmit, kPeople, kChanges, SubmitForm},
    {"POST", "/jobs/*/cancel", Right::kSubmit, kPeople, kChanges, CancelForm},
    {"POST", "/jobs/*/retry", Right::kSubmit, kPeople, kChanges, RetryForm},
    {"POST", "/jobs/*/share", Right::kSubmit, kPeople, kChanges, ShareForm},
    {"POST", "/wheels/*/yank", Right::kSubmit, kPeople, kChanges, YankForm},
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
  const Farm& farm = call.farm;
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
  call.caller.check_still_there = [&farm, sha256 = known.ok() ? sha256 : "", session = call.session] {
    const bool has_ended = farm.stop.raised() || (!sha256.empty() && !farm.tokens.IdentifyByDigest(sha256).ok()) ||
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
  return call.farm.config.source_rules.CheckMaySendCode(call.caller).ok() ? patchers : users;
}

HttpReply Admit(const RouteEntry& route, WebCall call) {
  absl::Status allowed = Identify(route, call);
  if (allowed.ok() && route.method == "POST") allowed = CheckSameSite(call);
  if (!allowed.ok()) return Refusal(call, route.audience, allowed);
  if (!route.lane) return Serve(route, call);
  if (route.lane == kIndex)
    return HttpSlowWork{kIndex, [&route, call](const HttpFields&) { return Serve(route, call); }};
  absl::StatusOr<std::unique_ptr<Calls::Ticket>> ticket = call.farm.calls.Admit(call.caller, nullptr);
  if (!ticket.ok()) {
    HttpResponse response = Refusal(call, route.audience == kPeople ? kTools : route.audience, ticket.status());
    response.status = 429;
    return response;
  }
  call.ticket = *std::move(ticket);
  FormLimits* form_limits = route.method == "POST" ? &FormLimitsFor(call) : nullptr;
  const auto run = [&route, call = std::move(call)](const HttpFields& form) mutable {
    if (route.method == "POST") call.fields = form;
    return Serve(route, call);
  };
  return HttpSlowWork{*route.lane, run, form_limits};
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

HttpReply Route(const Farm& farm, const DashboardFiles& files, const HttpRequest& request) {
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
