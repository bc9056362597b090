// Which wheels the farm no longer keeps. This is a pure function.
#pragma once

#include <absl/time/time.h>

#include <map>
#include <string>
#include <vector>

#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

struct Retention {
  // Since a wheel's last download.
  absl::Duration wheels = absl::InfiniteDuration();
  // 0 for no limit.
  int64_t wheels_bytes = 0;
  // Since the job's end: for a wheel that was not published, and the job's tree and patches.
  absl::Duration unproven = absl::Hours(30 * 24);
  // For the logs of jobs without a wheel.
  absl::Duration logs = absl::Hours(365 * 24);
};

// "30 days".
std::string InDays(absl::Duration time);

// The reason for each that is to go, by id. Over the size limit, those that are yanked or unproven go first, and then
// the longest unused, but never the last used. Pinned ones count towards the size and never go.
std::map<std::string, std::string> WheelsToRemove(std::vector<v1::Wheel> wheels, const Retention& retention,
                                                  absl::Time now);

}  // namespace wheelfarm
