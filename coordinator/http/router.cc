#include "coordinator/http/router.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <set>

#include "common/base/digest.h"
#include "common/base/json.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "wheelfarm/v1/http.pb.h"

namespace wheelfarm {
namespace {

// Returns the part of the path that matches the stars, or nothing if the path does not match.
std::optional<absl::string_view> Match(absl::string_view pattern, absl::string_view path) {
  const std::size_t star = pattern.find('*');
  if (star == absl::string_view::npos) return pattern == path ? std::optional<absl::string_view>("") : std::nullopt;
  if (!absl::ConsumePrefix(&path, pattern.substr(0, star))) return std::nullopt;
  if (absl::EndsWith(pattern, "**")) return path;
  const bool matches =
      absl::ConsumeSuffix(&path, pattern.substr(star + 1)) && !path.empty() && !absl::StrContains(path, '/');
  return matches ? std::optional(path) : std::nullopt;
}

}  // namespace

// A browser adds its session to every request. pip may send the password that .netrc has for another service of this
// host, which a route that is open to all must overlook.
absl::Status Router::Identify(const Route& route, WebCall& call) const {
  call.session = sessions_.Find(FieldValue(call.request.cookies, site_.SessionCookieName()), absl::Now());
  if (call.session && !tokens_.IdentifyByDigest(call.session->token_sha256).ok()) call.session.reset();
  // A browser also sends a password by itself, for another site's form too, so a change needs a session.
  const bool has_token = !call.request.authorization.empty() && route.lane != BlockingHandler::kChanges;
  const std::string sha256 = call.session ? call.session->token_sha256
                             : has_token  ? Sha256Hex(TokenInHeader(call.request.authorization))
                                          : "";
  const absl::StatusOr<Caller> known = sha256.empty() ? Caller() : tokens_.IdentifyByDigest(sha256);
  call.caller = known.value_or(Caller());
  call.caller.address = call.request.address;
  call.caller.check_connected = [this, sha256 = known.ok() ? sha256 : "", session = call.session] {
    const bool has_ended = stop_.cancelled() || (!sha256.empty() && !tokens_.IdentifyByDigest(sha256).ok()) ||
                           (session && !sessions_.Find(session->cookie, absl::Now()));
    return has_ended ? absl::CancelledError("the coordinator is stopping, or the token has ended") : absl::OkStatus();
  };
  const absl::Status allowed = route.permission ? tokens_.Require(*route.permission, call.caller) : absl::OkStatus();
  return allowed.ok() || known.ok() ? allowed : known.status();
}

HttpResponse Router::ErrorResponse(const WebCall& call, Route::ErrorFormat format, const absl::Status& status) const {
  if (format == Route::kHtml) return handlers_.error_page(call, status);
  HttpResponse response = HttpResponse::FromStatus(status);
  if (format == Route::kJson) {
    v1::HttpError error;
    error.set_code(absl::StatusCodeToString(status.code()));
    error.set_message(PrintableLine(status.message(), 6000));
    response.body = JsonResponse(error).body;
    response.headers["Content-Type"] = "application/json";
  }
  // The dashboard's own script must not bring up the browser's dialog.
  if (!FieldValue(call.request.cookies, site_.SessionCookieName()).empty()) response.headers.erase("WWW-Authenticate");
  return response;
}

HttpResponse Router::RunHandler(const Route& route, const WebCall& call) const {
  const absl::Status checked = route.lane == BlockingHandler::kChanges ? CheckOwnForm(call) : absl::OkStatus();
  absl::StatusOr<HttpResponse> response = checked.ok() ? route.handler(call) : checked;
  if (!response.ok()) response = ErrorResponse(call, route.error_format, response.status());
  if (route.lane && route.lane != BlockingHandler::kIndex) response->headers.emplace("Cache-Control", "no-store");
  response->file_may_be_cold = true;
  return *std::move(response);
}

FormLimits& Router::FormLimitsFor(const WebCall& call) const {
  static FormLimits anonymous{1 << 20, 32 << 20};
  static FormLimits users{1 << 20, 32 << 20};
  static FormLimits patchers{16 << 20, 128 << 20};
  if (!call.session) return anonymous;
  return source_policy_.CheckMaySendCode(call.caller).ok() ? patchers : users;
}

HttpReply Router::Admit(const Route& route, WebCall call) const {
  absl::Status allowed = Identify(route, call);
  if (allowed.ok() && route.method == "POST") allowed = CheckSameSite(call);
  if (!allowed.ok()) return ErrorResponse(call, route.error_format, allowed);
  if (!route.lane) return RunHandler(route, call);
  if (route.lane == BlockingHandler::kIndex)
    return BlockingHandler{BlockingHandler::kIndex,
                           [this, &route, call](const HttpFields&) { return RunHandler(route, call); }};
  absl::StatusOr<std::unique_ptr<RateLimiter::Permit>> permit = limiter_.Admit(call.caller, nullptr);
  if (!permit.ok()) {
    HttpResponse response =
        ErrorResponse(call, route.error_format == Route::kHtml ? Route::kText : route.error_format, permit.status());
    response.status = 429;
    return response;
  }
  call.permit = *std::move(permit);
  FormLimits* form_limits = route.method == "POST" ? &FormLimitsFor(call) : nullptr;
  const auto run = [this, &route, call = std::move(call)](const HttpFields& form) mutable {
    if (route.method == "POST") call.fields = form;
    return RunHandler(route, call);
  };
  return BlockingHandler{*route.lane, run, form_limits};
}

HttpResponse Router::NoRoute(WebCall call, bool has_other_method) const {
  std::set<std::string> patterns = {absl::StrCat(kCachePrefix, "**")};
  for (const Route& route : handlers_.routes) patterns.emplace(route.pattern);
  const Route::ErrorFormat format = absl::StartsWith(call.request.path, "/api/")          ? Route::kJson
                                    : absl::StrContains(call.request.accept, "text/html") ? Route::kHtml
                                                                                          : Route::kText;
  Identify(Route{}, call).IgnoreError();  // The error page's heading shows who is signed in.
  if (has_other_method)
    return ErrorResponse(call, format,
                         absl::UnimplementedError("that method does not work here; programs make changes over gRPC"));
  const std::string others = format == Route::kHtml ? "" : "; this server has " + absl::StrJoin(patterns, " ");
  return ErrorResponse(call, format, absl::NotFoundError("no such page" + others));
}

HttpReply Router::Serve(const HttpRequest& request) const {
  if (absl::string_view rest = request.path; absl::ConsumePrefix(&rest, kCachePrefix)) {
    absl::StatusOr<HttpReply> reply = handlers_.serve_cache(request, rest);
    return reply.ok() ? *std::move(reply) : HttpResponse::FromStatus(reply.status());
  }
  WebCall call{.request = request, .fields = request.query};
  bool has_other_method = false;
  for (const Route& route : handlers_.routes) {
    const std::optional<absl::string_view> subject = Match(route.pattern, request.path);
    has_other_method = has_other_method || subject;
    if (!subject || route.method != request.method) continue;
    call.subject = std::string(*subject);
    return Admit(route, std::move(call));
  }
  return NoRoute(std::move(call), has_other_method);
}

absl::Status Router::CheckSameSite(const WebCall& call) const {
  const std::string origin = LowerAndTrim(call.request.origin);
  const std::string host = LowerAndTrim(call.request.host);
  if (origin.empty() || origin == "http://" + host || origin == "https://" + host ||
      absl::StartsWith(LowerAndTrim(site_.public_url) + "/", origin + "/")) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      "another site sent this form; behind a proxy, set public_url in the coordinator's config");
}

absl::Status CheckOwnForm(const WebCall& call) {
  if (call.session && Sha256Hex(FieldValue(call.fields, "form_secret")) == Sha256Hex(call.session->form_secret))
    return absl::OkStatus();
  return absl::PermissionDeniedError("this form is from another site, or from before you signed in; reload its page");
}

HttpResponse JsonResponse(const google::protobuf::Message& message) {
  HttpResponse response = HttpResponse::Bytes(Json(message, /*indented=*/false));
  response.headers["Content-Type"] = "application/json";
  return response;
}

}  // namespace wheelfarm
