// Finds lines in a log. Each function needs a reader that is at the start of the log. It calls `check_cancelled`
// between pieces, and returns its first error.
#pragma once

#include "coordinator/storage/log_file.h"
#include "wheelfarm/v1/http.pb.h"

namespace wheelfarm {

// Returns the first 200 lines from `offset` on that contain `text`, ignoring the case of ASCII letters and any colour
// codes. Fails with INVALID_ARGUMENT unless `text` is one line of 1 to 200 bytes.
absl::StatusOr<v1::LogMatches> SearchLog(LogReader& log, absl::string_view text, int64_t offset,
                                         absl::FunctionRef<absl::Status()> check_cancelled);

// Returns the number and offset of whichever comes first: line `number`, the line that contains the byte at `offset`,
// or the last line.
absl::StatusOr<v1::LogMatches::Line> FindLine(LogReader& log, int64_t number, int64_t offset,
                                              absl::FunctionRef<absl::Status()> check_cancelled);

}  // namespace wheelfarm
