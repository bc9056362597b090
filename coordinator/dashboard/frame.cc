#include "coordinator/dashboard/frame.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "coordinator/dashboard/links.h"
#include "coordinator/dashboard/request_form.h"
#include "coordinator/dashboard/views.h"

namespace wheelfarm {
namespace {

// No script or style but the static files runs, even if some text were ever left unescaped.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

std::string WayToTop(const WebCall& call) {
  std::string way = "./";
  for (auto depth = absl::c_count(call.request.path, '/'); depth > 1; --depth) way += "../";
  return way;
}

// Where to come back to after signing in.
std::string Here(const WebCall& call) {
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
                                    {"wheels", "Wheels"},
                                    {"workers", "Workers"},
                                    {"request", "Request"}}) {
    const bool is_here = path.empty() ? call.request.path == "/" : absl::StartsWith(call.request.path, "/" + path);
    tabs.push_back({{"path", path}, {"label", label}, {"is_here", is_here}});
  }
  return tabs;
}

const char* TitleFor(const absl::Status& status) {
  if (absl::IsNotFound(status)) return "Not found";
  return absl::IsPermissionDenied(status) ? "Not allowed" : "That did not work";
}

}  // namespace

absl::StatusOr<HttpResponse> ShowPage(const WebCall& call, const std::string& name, const std::string& title,
                                      View view) {
  view.insert({{"title", title},
               {"top", WayToTop(call)},
               {"edition", call.files.edition()},
               {"tabs", Tabs(call)},
               {"next", Here(call)},
               {"next_in_url", UrlEscaped(Here(call))},
               {"signed_in_as", call.session ? call.caller.name : ""},
               {"user_in_url", UrlEscaped(call.caller.name)},
               {"pip_needs_token", call.farm.config.is_private},
               {"pip_needs_ca", call.farm.public_url.starts_with("https:")},
               {"form_secret", call.session ? call.session->form_secret : ""},
               {"may_submit", call.session && call.farm.tokens.Require(Permission::kSubmit, call.caller).ok()}});
  ASSIGN_OR_RETURN(std::string html, call.files.Render(name, view));
  HttpResponse response = HttpResponse::Html(std::move(html));
  response.headers.insert({{"Content-Security-Policy", kPolicy}, {"Referrer-Policy", "same-origin"}});
  return response;
}

HttpResponse ErrorPage(const WebCall& call, const absl::Status& status) {
  const std::string problem = Sentence(InFormWords(PrintableLine(status.message(), 6000)));
  absl::StatusOr<HttpResponse> page =
      absl::IsUnauthenticated(status)
          ? ShowPage(call, "sign_in", "Sign in",
                     {{"problem", call.request.path == "/sign-in" ? problem : "Sign in first."}})
          : ShowPage(call, "error", TitleFor(status), {{"problem", problem}});
  if (!page.ok()) return HttpResponse::FromStatus(page.status());
  page->status = HttpStatusFor(status.code());
  return *std::move(page);
}

HttpResponse GoTo(const WebCall& call, const std::string& path) {
  return HttpResponse::Redirect(303, WayToTop(call) + path);
}

std::string SessionCookieName(const Services& farm) { return absl::StrCat("wheelfarm-", farm.http_port); }

absl::Status CheckSameSite(const WebCall& call) {
  const std::string origin = LowerAndTrim(call.request.origin);
  const std::string host = LowerAndTrim(call.request.host);
  if (origin.empty() || origin == "http://" + host || origin == "https://" + host ||
      absl::StartsWith(LowerAndTrim(call.farm.public_url) + "/", origin + "/")) {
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

}  // namespace wheelfarm
