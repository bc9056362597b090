// Says where an attempt's time went, for the command line and the dashboard.
#pragma once

#include <absl/time/time.h>

#include <string>
#include <vector>

#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// One heading, such as "slowest", with at least one line. The lines may quote a user's code.
struct ProfileTopic {
  std::string name;
  std::vector<std::string> lines;
};

// Returns text such as "fetch 8s, build 2m05s", or an empty string if no step has taken a second. A step that ran
// several times is listed once. `elapsed` is how long the attempt took, or has taken so far.
std::string FormatStepTimes(const v1::Progress& progress, absl::Duration elapsed);

// Returns only the topics that the attempt's profile has something on.
std::vector<ProfileTopic> FormatBuildProfile(const v1::Attempt& attempt);

}  // namespace wheelfarm
