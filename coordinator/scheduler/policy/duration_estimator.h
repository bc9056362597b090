#pragma once

#include <absl/time/time.h>

#include <array>
#include <deque>
#include <map>
#include <string>

#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// Estimates how long attempts take from those that succeeded. An infinite estimate means unknown. It is not
// thread-safe.
class DurationEstimator {
 public:
  void Record(const v1::Job& job, v1::Attempt::Kind kind, absl::Duration duration);

  // Returns the length of the job's running or next attempt: the median of the last few attempts most like it.
  absl::Duration Estimate(const v1::Job& job) const;

  // Returns when a running job should end. Once it has outlasted its estimate, Bazel's action counts decide.
  absl::Time ExpectedEnd(const v1::Job& job, absl::Time now) const;

 private:
  struct History {
    std::deque<absl::Duration> latest;
    absl::Duration median;
  };

  // Returns the keys of the histories that apply to an attempt, the most specific first.
  static std::array<std::string, 3> KeysOf(const v1::Job& job, v1::Attempt::Kind kind);

  std::map<std::string, History> histories_;
};

}  // namespace wheelfarm
