// When the steps of an attempt ran.
#pragma once

#include <absl/time/time.h>

#include <optional>

#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// The step in which Bazel compiles.
inline constexpr const char* kBuildStep = "build";

// Both times count from the start of the attempt.
struct StepSpan {
  absl::Duration start;
  absl::Duration end;

  absl::Duration length() const { return end - start; }
};

// `elapsed` is how long the attempt took, or has taken so far. A worker's clock may differ from the coordinator's, so
// the span is clipped to that.
StepSpan SpanOfStep(const v1::Progress& progress, int index, absl::Duration elapsed);

// Returns nothing if the attempt has not reached its build step.
std::optional<StepSpan> SpanOfBuildStep(const v1::Progress& progress, absl::Duration elapsed);

bool HasReachedBuildStep(const v1::Progress& progress);

}  // namespace wheelfarm
