#pragma once

#include <absl/time/clock.h>
#include <absl/time/time.h>
#include <google/protobuf/timestamp.pb.h>

#include <functional>

namespace wheelfarm {

// absl::Now in the programs; tests move time by hand.
using Clock = std::function<absl::Time()>;

// The clock for deadlines and durations. It starts at the time of day, but is never set, and it stands still while the
// process is stopped or the machine sleeps. So its times mean nothing to another process.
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
