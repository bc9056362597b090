#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "common/http/server.h"
#include "worker/relay/cache_client.h"

namespace wheelfarm {

// The cache as a sandbox sees it: /ac/HASH and /cas/HASH, with no credential and no way to another namespace.
// Whatever goes wrong, a GET is a miss and a PUT succeeds, since errors and silence each cost Bazel minutes. Bodies
// pass whole, large ones through `spool`, so a transfer that breaks is never seen half done.
absl::StatusOr<std::unique_ptr<HttpServer>> StartCacheRelay(Fd listener, CacheClient& cache, const fs::path& spool);

}  // namespace wheelfarm
