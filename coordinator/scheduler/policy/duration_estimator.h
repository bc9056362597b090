#pragma once

#include <absl/time/time.h>

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// Estimates how long attempts take from those that succeeded. An infinite estimate means unknown. It is not
// thread-safe.
class DurationEstimator {
 public:
  // Records the job's last attempt. One that had helpers counts as long as its own worker would have taken alone, since
  // the next build may get no help.
  void Record(const v1::Job& job, v1::Attempt::Kind kind, absl::Duration duration);

  // Returns the length of the job's running or next attempt: the median of the last few attempts most like it.
  absl::Duration Estimate(const v1::Job& job) const;

  // Returns when a running job should end. Once it has helpers or has outlasted its estimate, Bazel's action counts
  // decide.
  absl::Time ExpectedEnd(const v1::Job& job, absl::Time now) const;

 private:
  struct History {
    void Add(absl::Duration duration);

    std::deque<absl::Duration> latest;
    absl::Duration median;
  };
  using Histories = std::map<std::string, History>;

  static absl::Duration MedianFor(const v1::Job& job, const Histories& histories);
  // Returns nothing if the attempt has no rate of progress yet.
  std::optional<absl::Time> ExpectedEndWithHelpers(const v1::Job& job, absl::Time now) const;

  // Returns the keys of the histories that apply to an attempt, the most specific first.
  static std::array<std::string, 3> KeysOf(const v1::Job& job, v1::Attempt::Kind kind);

  Histories histories_;
  // The time from the end of the build step to the end of the attempt, which helpers do not shorten.
  Histories after_build_;
};

}  // namespace wheelfarm
