#pragma once

#include "coordinator/storage/log_reader.h"
#include "wheelfarm/v1/http.pb.h"

namespace wheelfarm {

// The first 200 lines from `offset` on that hold `text`, whatever the case of its ASCII letters. `log` is at its start.
absl::StatusOr<v1::LogMatches> SearchLog(LogReader& log, absl::string_view text, int64_t offset,
                                         absl::FunctionRef<absl::Status()> go_on);

// The number and offset of line `number`, of the line that holds the byte at `offset`, or of the last line: whichever
// comes first. `log` is at its start.
absl::StatusOr<v1::LogMatches::Line> FindLine(LogReader& log, int64_t number, int64_t offset,
                                              absl::FunctionRef<absl::Status()> go_on);

}  // namespace wheelfarm
