#include "common/spec/step_times.h"

#include <algorithm>

namespace wheelfarm {

StepSpan SpanOfStep(const v1::Progress& progress, int index, absl::Duration elapsed) {
  elapsed = std::max(elapsed, absl::ZeroDuration());
  const auto start_of = [&](int step, absl::Duration earliest) {
    if (step == progress.steps_size()) return elapsed;
    return std::clamp(absl::Milliseconds(progress.steps(step).start_ms()), earliest, elapsed);
  };
  const absl::Duration start = start_of(index, absl::ZeroDuration());
  return {start, start_of(index + 1, start)};
}

std::optional<StepSpan> SpanOfBuildStep(const v1::Progress& progress, absl::Duration elapsed) {
  for (int index = 0; index < progress.steps_size(); ++index) {
    if (progress.steps(index).name() == kBuildStep) return SpanOfStep(progress, index, elapsed);
  }
  return std::nullopt;
}

bool HasReachedBuildStep(const v1::Progress& progress) {
  return SpanOfBuildStep(progress, absl::ZeroDuration()).has_value();
}

}  // namespace wheelfarm
