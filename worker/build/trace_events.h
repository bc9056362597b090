// Reads the events of Bazel's JSON trace profile, which has one event on each line.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <cstdint>

#include "common/base/files.h"

namespace wheelfarm {

// Something that one of Bazel's threads did for a time. No number is negative, or so large that sums overflow.
struct TraceEvent {
  absl::string_view category;
  // This still has JSON's escapes, and may have any bytes.
  absl::string_view name;
  int64_t start_us = 0;
  int64_t duration_us = 0;
  int64_t thread = 0;
};

// Visits the events that have a duration, in the file's order and in constant memory. An event's text is valid only
// during its visit. The file is untrusted, so any other line is skipped, and so is a last line that was cut short.
// Fails if `path` is a link, is not a regular file, or is too large to read in seconds.
absl::Status VisitTraceEvents(const fs::path& path, absl::FunctionRef<void(const TraceEvent&)> visit);

}  // namespace wheelfarm
