#pragma once

#include <absl/status/status.h>

#include "cli/client/user_settings.h"
#include "common/base/cancellation.h"
#include "wheelfarm/v1/command.pb.h"
#include "wheelfarm/v1/request.pb.h"

namespace wheelfarm {

// Sets the report's `command` to the line that gets a wheel for `wanted`, which names one machine and a release. That
// is the lab's wheel if it has one, or else the official wheel if that will do, or else a build. If the release cannot
// work there, it is the newest that can.
absl::Status RecommendWheel(const v1::Request& wanted, const UserSettings& settings, const CancellationToken& stop,
                            v1::DoctorReport& report);

}  // namespace wheelfarm
