// When a wheel that exists will do for an order. These are pure functions; `family` is the wheels of the order's
// FamilyId, newest first.
#pragma once

#include <vector>

#include "common/resolver/job_template.h"

namespace wheelfarm {

// The spec's own wheel; or else one that differs only in having more capabilities, by choice one that a GPU has
// run, and with the fewest; or null.
const v1::Wheel* FindCoveringWheel(const JobTemplate& job_template, const std::vector<v1::Wheel>& family);

// The quickest of those that run wherever the spec's wheel would, with fewer CPU features or by way of PTX; or null.
const v1::Wheel* FindFallbackWheel(const v1::Spec& spec, const std::vector<v1::Wheel>& family);

}  // namespace wheelfarm
