#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "coordinator/auth/tokens.h"
#include "coordinator/cache/grants.h"

namespace wheelfarm {

// Returns what the token in an Authorization header may do in a namespace of the cache. A granted token, and a person's
// token for the cache, open their own namespace and no other. An administrator's opens all. An empty `name_space` means
// the token's own.
absl::StatusOr<CacheGrant> AuthorizeCache(const CacheGrants& grants, const Tokens& tokens,
                                          absl::string_view authorization, const std::string& name_space);

}  // namespace wheelfarm
