#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/token_file.h"
#include "coordinator/dashboard/frame.h"
#include "coordinator/dashboard/pages.h"

namespace wheelfarm {
namespace {

HttpResponse WithCookie(const WebCall& call, const std::string& path, const std::string& cookie, absl::Duration life) {
  HttpResponse response = GoTo(call, path);
  response.headers["Set-Cookie"] =
      absl::StrCat(SessionCookieName(call.farm), "=", cookie, "; Max-Age=", absl::ToInt64Seconds(life),
                   "; HttpOnly; SameSite=Lax", call.request.origin.starts_with("https:") ? "; Secure" : "");
  return response;
}

}  // namespace

absl::StatusOr<HttpResponse> SignInPage(const WebCall& call) { return ShowPage(call, "sign_in", "Sign in", {}); }

absl::StatusOr<HttpResponse> SignIn(const WebCall& call) {
  static const RE2 kOwnPage(R"((\w+(/[\w-]+)?)?(\?[\w.~%=&-]*)?)");
  const std::string sha256 = Sha256Hex(CleanToken(FieldValue(call.fields, "token"), "the form").value_or(""));
  const absl::StatusOr<Caller> holder = call.farm.tokens.IdentifyByDigest(sha256);
  if (!holder.ok())
    return absl::UnauthenticatedError("The farm does not know this token. It is mistyped, revoked or another farm's.");
  if (holder->role == v1::Token::WORKER || holder->role == v1::Token::CACHE) {
    return absl::UnauthenticatedError(absl::StrCat("That is a ", EnumWord(v1::Token::Role_Name(holder->role)),
                                                   " token. Use a reader's, a submitter's or an administrator's."));
  }
  if (call.session) call.farm.sessions.End(call.session->cookie);
  const Session session = call.farm.sessions.Start(holder->name, sha256, absl::Now());
  const std::string next = FieldValue(call.fields, "next");
  return WithCookie(call, RE2::FullMatch(next, kOwnPage) ? next : "", session.cookie, Sessions::kLength);
}

absl::StatusOr<HttpResponse> SignOut(const WebCall& call) {
  if (!call.session) return GoTo(call, "");
  RETURN_IF_ERROR(CheckOwnForm(call));
  call.farm.sessions.End(call.session->cookie);
  return WithCookie(call, "", "", absl::ZeroDuration());
}

}  // namespace wheelfarm
