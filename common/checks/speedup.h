// Decides whether timings show that one wheel is faster than another. These are pure functions.
#pragma once

#include <string>
#include <vector>

#include "wheelfarm/v1/command.pb.h"

namespace wheelfarm {

inline constexpr const char* kFaster = "faster";
inline constexpr const char* kSlower = "slower";
inline constexpr const char* kNoGain = "no measurable gain";

// The two wheels' times for one call, measured one right after the other.
struct TimingRound {
  double first_seconds = 0;
  double second_seconds = 0;
};

// `runs` has the rounds of each pair of processes. One process can be a tenth quicker than the next for its whole life,
// depending on where its memory lies. So a difference counts only if it is over 5%, the quartiles agree, and it shows
// in every pair.
v1::Comparison::Work CompareTimings(const std::string& name, const std::vector<std::vector<TimingRound>>& runs);

// Returns one verdict for all the workloads of the comparison.
std::string OverallVerdict(const v1::Comparison& comparison);

}  // namespace wheelfarm
