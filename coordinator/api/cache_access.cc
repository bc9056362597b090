#include "coordinator/api/cache_access.h"

#include "common/base/digest.h"
#include "common/base/status.h"

namespace wheelfarm {

absl::StatusOr<CacheGrant> AuthorizeCache(const CacheGrants& grants, const Tokens& tokens,
                                          absl::string_view authorization, const std::string& name_space) {
  std::optional<CacheGrant> grant = grants.Find(Sha256Hex(TokenInHeader(authorization)));
  if (!grant) {
    ASSIGN_OR_RETURN(const Caller caller, tokens.Identify(authorization));
    const bool is_personal = caller.role == v1::Token::CACHE;
    if (!is_personal) RETURN_IF_ERROR(tokens.Require(Permission::kAdminister, caller));
    grant = {.name_space = is_personal || name_space.empty() ? OwnNamespace(caller.name) : name_space};
  }
  if (!name_space.empty() && grant->name_space != name_space)
    return absl::PermissionDeniedError("this token is for another namespace");
  return *std::move(grant);
}

}  // namespace wheelfarm
