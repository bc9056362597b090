#include "coordinator/rpc/reapi_access.h"

#include "common/base/digest.h"
#include "common/base/text.h"
#include "coordinator/api/cache_access.h"
#include "coordinator/rpc/service.h"

namespace wheelfarm {

absl::StatusOr<Caller> ReapiAccess::Identify(absl::string_view authorization) const {
  ASSIGN_OR_RETURN(const CacheGrant grant, AuthorizeCache(grants, tokens, authorization, ""));
  // Each of a job's tokens counts as a worker of its own, so that neither people nor other jobs can crowd it out.
  return Caller{.name = grant.name_space, .worker_id = grant.job_id == 0 ? "" : Sha256Hex(authorization)};
}

absl::StatusOr<CacheView> ReapiAccess::Open(const CallContext& call, const std::string& instance_name) const {
  if (!instance_name.empty() && !IsValidName(instance_name))
    return absl::InvalidArgumentError("the instance name must be empty, or a namespace of the cache");
  ASSIGN_OR_RETURN(CacheGrant grant,
                   AuthorizeCache(grants, tokens, Metadata(*call.context, "authorization"), instance_name));
  return CacheView(cache, std::move(grant));
}

}  // namespace wheelfarm
