#pragma once

#include "coordinator/http/call.h"

namespace wheelfarm {

// Answers one request to the coordinator's HTTP port.
HttpReply Route(const Services& farm, const DashboardFiles& files, const HttpRequest& request);

}  // namespace wheelfarm
