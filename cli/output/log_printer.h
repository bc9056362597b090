#pragma once

#include <absl/status/status.h>

#include <ostream>
#include <string>

#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

// Prints a job's log as its chunks arrive, and announces each new attempt on standard error.
class LogPrinter {
 public:
  enum class Format {
    // The exact bytes, for a pipe or a file.
    kRaw,
    // Printable lines without colours, since a build's output must not control the terminal.
    kText,
    // The same lines, each as one JSON object.
    kJson,
  };

  // `out` must outlive the printer.
  LogPrinter(Format format, std::ostream& out) : format_(format), out_(out) {}
  // Prints a last line that has no line break.
  ~LogPrinter() { FlushPartialLine(); }

  // Returns CANCELLED if the output cannot be written, as when its reader has gone.
  absl::Status Print(const v1::LogChunk& chunk);

 private:
  void FlushLine();
  void FlushPartialLine();

  const Format format_;
  std::ostream& out_;
  int attempt_number_ = 0;
  std::string line_;
};

}  // namespace wheelfarm
