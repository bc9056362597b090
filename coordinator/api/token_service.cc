#include "coordinator/api/token_service.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/certificates.h"

namespace wheelfarm {

absl::StatusOr<v1::CreateTokenResponse> TokenService::Create(const v1::CreateTokenRequest& request) const {
  const absl::Time expiry = request.has_expire_time() ? FromTimestamp(request.expire_time()) : absl::InfiniteFuture();
  ASSIGN_OR_RETURN(v1::CreateTokenResponse response, tokens_.Create(request.name(), request.role(), expiry));
  if (request.role() == v1::Token::CACHE) response.set_url(public_url_ + "/cache/" + OwnNamespace(request.name()));
  if (request.role() != v1::Token::CACHE && request.role() != v1::Token::WORKER) {
    response.set_login_command(ShellCommand({"wheelfarm", "login", public_url_}) +
                               (ca_pem_.empty() ? "" : " --fingerprint " + FingerprintOf(ca_pem_)));
  }
  // The new secret must be handed over. The old one's attempts can report nothing, and will lose their leases.
  if (response.replaced()) EndUseOf(request.name()).IgnoreError();
  return response;
}

absl::StatusOr<v1::RevokeTokenResponse> TokenService::Revoke(const std::string& name) const {
  if (name.empty()) return absl::InvalidArgumentError("name the token to revoke; 'wheelfarm admin tokens' lists them");
  const absl::StatusOr<bool> revoked = tokens_.Revoke(name);
  const absl::Status ended = EndUseOf(name);
  RETURN_IF_ERROR(revoked.status());
  RETURN_IF_ERROR(ended);
  v1::RevokeTokenResponse response;
  if (*revoked) response.set_name(name);
  return response;
}

v1::ListTokensResponse TokenService::List() const {
  v1::ListTokensResponse response;
  for (v1::Token& token : tokens_.List()) *response.add_tokens() = std::move(token);
  return response;
}

absl::Status TokenService::EndExpired(absl::Time from, absl::Time to) const {
  absl::Status status;
  for (const std::string& name : tokens_.ExpiredBetween(from, to)) status.Update(EndUseOf(name));
  return status;
}

std::string TokenService::NameOf(const std::string& text) const {
  const std::string name = tokens_.NameOf(text);
  return name.empty() ? text : name;
}

absl::Status TokenService::EndUseOf(const std::string& name) const {
  limiter_.CancelCallsOfToken(name);
  return scheduler_.EvictWorkersOfToken(name);
}

}  // namespace wheelfarm
