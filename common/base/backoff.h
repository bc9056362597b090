#pragma once

#include <absl/time/time.h>

#include <algorithm>

namespace wheelfarm {

// Exponential backoff. It has no jitter, because the scheduler recomputes the time of a retry after a restart.
struct Backoff {
  absl::Duration first;
  int factor = 2;
  absl::Duration max = absl::InfiniteDuration();

  // Returns the pause after `failures` failures in a row: `first` after one, and `factor` times longer after each
  // further one, up to `max`. A `first` above `max` is not shortened.
  absl::Duration After(int failures) const {
    absl::Duration pause = first;
    for (int i = 1; i < failures && pause < max; ++i) pause *= factor;
    return std::min(pause, std::max(first, max));
  }
};

}  // namespace wheelfarm
