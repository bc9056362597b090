// The tokens with which people's own Bazels use the cache. Each opens one namespace, which no job reads.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "coordinator/farm.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

// Admits those that the database holds.
absl::Status AdmitCacheTokens(Database& database, CacheGrants& grants);

absl::StatusOr<v1::CreateCacheTokenResponse> CreateCacheToken(const Farm& farm, const std::string& name);

}  // namespace wheelfarm
