#pragma once

#include "coordinator/http/templates.h"
#include "wheelfarm/v1/http.pb.h"

namespace wheelfarm {

// Build time, cache hits and time saved, each as a bar for every day.
Views Charts(const v1::History& history);

}  // namespace wheelfarm
