#include "coordinator/maintenance/retention.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/clock.h"

namespace wheelfarm {

std::string FormatWholeDays(absl::Duration time) {
  const int64_t days = absl::ToInt64Hours(time) / 24;
  return absl::StrCat(days, days == 1 ? " day" : " days");
}

std::map<std::string, std::string> WheelsToRemove(std::vector<v1::Wheel> wheels, const Retention& retention,
                                                  absl::Time now) {
  std::map<std::string, std::string> reasons;
  int64_t bytes = 0;
  for (const v1::Wheel& wheel : wheels) {
    const absl::Duration max_age = wheel.state() == v1::Wheel::UNPROVEN ? retention.unproven : retention.wheels;
    if (!wheel.pinned() && now - FromTimestamp(wheel.use_time()) > max_age) {
      reasons[wheel.id()] = "unused for over " + FormatWholeDays(max_age);
    } else {
      bytes += wheel.file().size_bytes();
    }
  }
  const auto priority = [](const v1::Wheel& wheel) {
    return std::pair(wheel.state() == v1::Wheel::PUBLISHED, FromTimestamp(wheel.use_time()));
  };
  absl::c_stable_sort(wheels, [&](const v1::Wheel& a, const v1::Wheel& b) { return priority(a) < priority(b); });
  // If pinned wheels fill the limit, each new wheel would otherwise be removed before anybody downloaded it.
  if (!wheels.empty() && wheels.back().state() == v1::Wheel::PUBLISHED) wheels.pop_back();
  for (const v1::Wheel& wheel : wheels) {
    if (retention.wheels_bytes == 0 || bytes <= retention.wheels_bytes) break;
    if (wheel.pinned() || reasons.contains(wheel.id())) continue;
    reasons[wheel.id()] = absl::StrCat("the wheels were over their limit of ", retention.wheels_bytes >> 20, " MB");
    bytes -= wheel.file().size_bytes();
  }
  return reasons;
}

}  // namespace wheelfarm
