// The frame around every page, and signing in.
#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/credentials.h"
#include "coordinator/dashboard/pages.h"
#include "coordinator/dashboard/request_form.h"
#include "coordinator/dashboard/views.h"

namespace wheelfarm {
namespace {

// No script or style but the static files runs, even if some text were ever left unescaped.
constexpr const char* kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

std::string PathToRoot(const WebCall& call) {
  std::string path = "./";
  for (auto depth = absl::c_count(call.request.path, '/'); depth > 1; --depth) path += "../";
  return path;
}

// Returns the page to come back to after signing in.
std::string ReturnPath(const WebCall& call) {
  const std::string path(absl::StripPrefix(call.request.path, "/"));
  if (absl::StartsWith(path, "sign-")) return FieldValue(call.fields, "next");
  if (call.request.method == "GET") return path + QueryOf(call.request.query);
  return path == "submit" || path == "request" ? "request" + QueryOf(TypedFields(call.fields))
                                               : path.substr(0, path.rfind('/'));
}

Views Tabs(const WebCall& call) {
  Views tabs;
  for (const auto& [path, label] : {std::pair<std::string, const char*>{"", "Overview"},
                                    {"jobs", "Jobs"},
                                    {"batches", "Batches"},
                                    {"wheels", "Wheels"},
                                    {"machines", "Machines"},
                                    {"workers", "Workers"},
                                    {"usage", "Usage"},
                                    {"request", "Request"}}) {
    if (path == "usage" && !call.caller.is_administrator()) continue;
    const bool is_here = path.empty() ? call.request.path == "/" : absl::StartsWith(call.request.path, "/" + path);
    tabs.push_back({{"path", path}, {"label", label}, {"is_here", is_here}});
  }
  return tabs;
}

const char* TitleFor(const absl::Status& status) {
  if (absl::IsNotFound(status)) return "Not found";
  return absl::IsPermissionDenied(status) ? "Not allowed" : "That did not work";
}

HttpResponse WithCookie(const Site& site, const WebCall& call, const std::string& path, const std::string& cookie,
                        absl::Duration life) {
  HttpResponse response = GoTo(call, path);
  response.headers["Set-Cookie"] =
      absl::StrCat(site.SessionCookieName(), "=", cookie, "; Max-Age=", absl::ToInt64Seconds(life),
                   "; HttpOnly; SameSite=Lax", call.request.origin.starts_with("https:") ? "; Secure" : "");
  return response;
}

}  // namespace

absl::StatusOr<HttpResponse> PageFrame::Show(const WebCall& call, const std::string& name, const std::string& title,
                                             View view) const {
  view.insert({{"title", title},
               {"top", PathToRoot(call)},
               {"static_version", files.static_version()},
               {"tabs", Tabs(call)},
               {"next", ReturnPath(call)},
               {"next_in_url", UrlEscape(ReturnPath(call))},
               {"signed_in_as", call.session ? call.caller.name : ""},
               {"user_in_url", UrlEscape(call.caller.name)},
               {"pip_needs_login", site.is_private || !site.ca_pem.empty()},
               {"uv_needs_ca", !site.ca_pem.empty()},
               {"public_url", site.public_url},
               {"form_secret", call.session ? call.session->form_secret : ""},
               {"may_administer", call.session && call.caller.is_administrator()},
               {"may_submit", call.session && tokens.Require(Permission::kSubmit, call.caller).ok()}});
  ASSIGN_OR_RETURN(std::string html, files.Render(name, view));
  HttpResponse response = HttpResponse::Html(std::move(html));
  response.headers.insert({{"Content-Security-Policy", kContentSecurityPolicy}, {"Referrer-Policy", "same-origin"}});
  return response;
}

HttpResponse PageFrame::ShowError(const WebCall& call, const absl::Status& status) const {
  const std::string problem = Capitalize(WithFormLabels(PrintableLine(status.message(), 6000)));
  absl::StatusOr<HttpResponse> page =
      absl::IsUnauthenticated(status)
          ? Show(call, "sign_in", "Sign in",
                 {{"problem", call.request.path == "/sign-in" ? problem : "Sign in first."}})
          : Show(call, "error", TitleFor(status), {{"problem", problem}});
  if (!page.ok()) return HttpResponse::FromStatus(page.status());
  page->status = HttpStatusFor(status.code());
  return *std::move(page);
}

HttpResponse GoTo(const WebCall& call, const std::string& path) {
  return HttpResponse::Redirect(303, PathToRoot(call) + path);
}

absl::StatusOr<HttpResponse> SignInPages::Show(const WebCall& call) const {
  return frame.Show(call, "sign_in", "Sign in", {});
}

absl::StatusOr<HttpResponse> SignInPages::SignIn(const WebCall& call) const {
  static const RE2 kOwnPage(R"((\w+(/[\w-]+)?)?(\?[\w.~%=&-]*)?)");
  const std::string sha256 = Sha256Hex(CleanToken(FieldValue(call.fields, "token"), "the form").value_or(""));
  const absl::StatusOr<Caller> holder = tokens.IdentifyByDigest(sha256);
  if (!holder.ok())
    return absl::UnauthenticatedError(
        "The farm does not know this token. It is mistyped, expired, revoked or another farm's.");
  if (holder->role == v1::Token::WORKER || holder->role == v1::Token::CACHE) {
    return absl::UnauthenticatedError(absl::StrCat("That is a ", FormatEnumName(v1::Token::Role_Name(holder->role)),
                                                   " token. Use a reader's, a submitter's or an administrator's."));
  }
  if (call.session) sessions.End(call.session->cookie).IgnoreError();  // The browser is about to drop that cookie.
  const Session session = sessions.Start(holder->name, sha256, absl::Now());
  const std::string next = FieldValue(call.fields, "next");
  return WithCookie(frame.site, call, RE2::FullMatch(next, kOwnPage) ? next : "", session.cookie, Sessions::kLength);
}

absl::StatusOr<HttpResponse> SignInPages::SignOut(const WebCall& call) const {
  if (!call.session) return GoTo(call, "");
  RETURN_IF_ERROR(CheckOwnForm(call));
  RETURN_IF_ERROR(sessions.End(call.session->cookie));
  return WithCookie(frame.site, call, "", "", absl::ZeroDuration());
}

}  // namespace wheelfarm
