#include "coordinator/api/token_service.h"

#include "common/base/status.h"

namespace wheelfarm {

absl::StatusOr<v1::CreateTokenResponse> TokenService::Create(const v1::CreateTokenRequest& request) const {
  ASSIGN_OR_RETURN(v1::CreateTokenResponse response, tokens_.Create(request.name(), request.role()));
  if (request.role() == v1::Token::CACHE) response.set_url(public_url_ + "/cache/" + OwnNamespace(request.name()));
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

std::string TokenService::NameOf(const std::string& text) const {
  const absl::StatusOr<Caller> holder = tokens_.Identify("Bearer " + text);
  return holder.ok() ? holder->name : text;
}

absl::Status TokenService::EndUseOf(const std::string& name) const {
  limiter_.CancelCallsOfToken(name);
  return scheduler_.EvictWorkersOfToken(name);
}

}  // namespace wheelfarm
