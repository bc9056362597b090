#pragma once

#include <absl/status/statusor.h>

#include "common/http/server.h"
#include "coordinator/auth/tokens.h"
#include "coordinator/cache/bazel_cache.h"

namespace wheelfarm {

// Serves GET and PUT of `path`, which is NAMESPACE/ac/HASH or NAMESPACE/cas/HASH, as far as AuthorizeCache allows.
absl::StatusOr<HttpReply> ServeCache(BazelCache& cache, const CacheGrants& grants, const Tokens& tokens,
                                     const HttpRequest& request, absl::string_view path);

}  // namespace wheelfarm
