// The retention policy: how long files stay, and which wheels to remove. These are pure functions.
#pragma once

#include <absl/time/time.h>

#include <map>
#include <string>
#include <vector>

#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

struct Retention {
  // How long a wheel stays after its last download.
  absl::Duration wheels = absl::InfiniteDuration();
  // The limit on the total size of the wheels, or 0 for no limit.
  int64_t wheels_bytes = 0;
  // How long an unpublished wheel, and its job's tree and patches, stay after the job ends.
  absl::Duration unproven = absl::Hours(30 * 24);
  // How long the logs of a job without a wheel stay after the job ends.
  absl::Duration logs = absl::Hours(365 * 24);
};

// Formats a duration in whole days, such as "30 days".
std::string FormatWholeDays(absl::Duration time);

// Returns the wheels to remove, as a map from id to reason. Over the size limit, yanked and unproven wheels go first
// and then the least recently used, but never the most recently used. Pinned wheels count towards the size and never
// go.
std::map<std::string, std::string> WheelsToRemove(std::vector<v1::Wheel> wheels, const Retention& retention,
                                                  absl::Time now);

}  // namespace wheelfarm
