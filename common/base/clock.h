// Clocks, and conversions between Abseil's times and protobuf's.
#pragma once

#include <absl/time/clock.h>
#include <absl/time/time.h>
#include <google/protobuf/timestamp.pb.h>

#include <functional>

namespace wheelfarm {

// Returns the time of day. The programs pass absl::Now, and tests pass a clock that they move by hand.
using Clock = std::function<absl::Time()>;

// Returns the time on the clock for deadlines and durations. That clock starts at the time of day, is never set, and
// stands still while the process is stopped or the machine sleeps. Its times therefore mean nothing to another process.
absl::Time SteadyNow();

inline google::protobuf::Timestamp ToTimestamp(absl::Time time) {
  google::protobuf::Timestamp stamp;
  stamp.set_seconds(absl::ToUnixSeconds(time));
  stamp.set_nanos(static_cast<int>(absl::ToInt64Nanoseconds(time - absl::FromUnixSeconds(stamp.seconds()))));
  return stamp;
}

inline absl::Time FromTimestamp(const google::protobuf::Timestamp& stamp) {
  return absl::FromUnixSeconds(stamp.seconds()) + absl::Nanoseconds(stamp.nanos());
}

}  // namespace wheelfarm
