#pragma once

#include "common/http/server.h"
#include "coordinator/farm.h"

namespace wheelfarm {

// Answers one request to the coordinator's HTTP port.
HttpReply Route(const Farm& farm, const HttpRequest& request);

}  // namespace wheelfarm
