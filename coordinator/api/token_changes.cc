#include "coordinator/api/token_changes.h"

#include "common/base/status.h"

namespace wheelfarm {
namespace {

absl::Status EndUseOf(const Services& farm, const std::string& name) {
  farm.calls.CutOff(name);
  return farm.scheduler.EvictWorkersOfToken(name);
}

}  // namespace

absl::StatusOr<v1::CreateTokenResponse> CreateToken(const Services& farm, const v1::CreateTokenRequest& request) {
  ASSIGN_OR_RETURN(v1::CreateTokenResponse response, farm.tokens.Create(request.name(), request.role()));
  if (request.role() == v1::Token::CACHE) response.set_url(farm.public_url + "/cache/" + OwnNamespace(request.name()));
  // The new secret must be handed over. The old one's attempts can report nothing, and will lose their leases.
  if (response.replaced()) EndUseOf(farm, request.name()).IgnoreError();
  return response;
}

absl::StatusOr<v1::RevokeTokenResponse> RevokeToken(const Services& farm, const std::string& name) {
  if (name.empty()) return absl::InvalidArgumentError("name the token to revoke; 'wheelfarm admin tokens' lists them");
  const absl::StatusOr<bool> revoked = farm.tokens.Revoke(name);
  const absl::Status ended = EndUseOf(farm, name);
  RETURN_IF_ERROR(revoked.status());
  RETURN_IF_ERROR(ended);
  v1::RevokeTokenResponse response;
  if (*revoked) response.set_name(name);
  return response;
}

}  // namespace wheelfarm
