#pragma once

#include <absl/status/statusor.h>

#include "common/http/server.h"
#include "coordinator/services/services.h"

namespace wheelfarm {

// GET and PUT of `path`, which is NAMESPACE/ac/HASH or NAMESPACE/cas/HASH. A granted token opens the
// namespace of its grant and no other; the administrator's opens all.
absl::StatusOr<HttpReply> ServeCache(const Services& farm, const HttpRequest& request, absl::string_view path);

}  // namespace wheelfarm
