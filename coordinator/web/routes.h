#pragma once

#include "coordinator/web/call.h"

namespace wheelfarm {

// Answers one request to the coordinator's HTTP port.
HttpReply Route(const Farm& farm, const DashboardFiles& files, const HttpRequest& request);

}  // namespace wheelfarm
