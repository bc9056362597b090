#pragma once

#include <absl/status/status.h>

#include <string>

#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

// Writes a log to standard output. A pipe or a file gets the exact bytes. A terminal gets printable lines, since a
// build's output must not steer it, and so does JSON.
class LogPrinter {
 public:
  explicit LogPrinter(bool json);
  ~LogPrinter() { EndLine(/*even_if_empty=*/false); }

  // CANCELLED once nobody is reading.
  absl::Status Print(const v1::LogChunk& chunk);

 private:
  void EndLine(bool even_if_empty);

  const bool json_;
  const bool exact_;
  int attempt_number_ = 0;
  std::string line_;
};

}  // namespace wheelfarm
