#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <array>
#include <deque>
#include <map>
#include <string>

#include "coordinator/db/database.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// How long jobs take, going by those that succeeded. Infinite means unknown. Not thread-safe.
class DurationEstimator {
 public:
  static absl::StatusOr<DurationEstimator> Read(Database& database);

  void Note(const v1::Job& job, v1::Attempt::Kind kind, absl::Duration duration);

  // Of the job's present or next attempt: the median of the last few that were most like it.
  absl::Duration Usual(const v1::Job& job) const;

  // Of a running job. Once it has outlasted the usual, Bazel's counts decide.
  absl::Time ExpectedEnd(const v1::Job& job, absl::Time now) const;

 private:
  struct History {
    std::deque<absl::Duration> latest;
    absl::Duration median;
  };

  // From the most to the least alike.
  static std::array<std::string, 3> KeysOf(const v1::Job& job, v1::Attempt::Kind kind);

  std::map<std::string, History> histories_;
};

}  // namespace wheelfarm
