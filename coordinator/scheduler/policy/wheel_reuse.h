// Decides when a stored wheel can answer a request. These are pure functions. `family` is the wheels with the request's
// FamilyId, newest first.
#pragma once

#include <vector>

#include "common/resolver/job_template.h"

namespace wheelfarm {

// Returns the spec's own wheel, or else one that differs only in having more capabilities, or null. It prefers a wheel
// that a GPU has run, and then the one with the fewest capabilities.
const v1::Wheel* FindCoveringWheel(const JobTemplate& job_template, const std::vector<v1::Wheel>& family);

// Returns the fastest wheel that runs wherever the spec's wheel would, with fewer CPU features or through PTX, or null.
const v1::Wheel* FindFallbackWheel(const v1::Spec& spec, const std::vector<v1::Wheel>& family);

}  // namespace wheelfarm
