#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "coordinator/auth/tokens.h"
#include "coordinator/execution/cache_view.h"

namespace wheelfarm {

struct CallContext;

// Decides what a call of the Remote Execution API may see. Its tokens and namespaces are those of the HTTP cache, and a
// namespace is the API's instance name.
struct ReapiAccess {
  // Returns the caller that the limits are counted for, if the token opens any namespace.
  absl::StatusOr<Caller> Identify(absl::string_view authorization) const;

  absl::StatusOr<CacheView> Open(const CallContext& call, const std::string& instance_name) const;

  BazelCache& cache;
  const CacheGrants& grants;
  const Tokens& tokens;
};

}  // namespace wheelfarm
