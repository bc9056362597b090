#pragma once

#include <absl/strings/string_view.h>

#include <string>

#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// Parses one step's output as it arrives, in constant memory. It is not thread-safe.
class OutputReader {
 public:
  // Updates Bazel's counts in `progress`.
  void Read(absl::string_view piece, v1::Progress& progress);

  // Returns the line that best says why the step failed: the first that reports an error, or else the last.
  std::string ErrorSummary() const;

 private:
  void ReadLine(v1::Progress& progress);

  std::string line_;
  std::string last_line_;
  std::string first_error_;
  // Bazel names the action that failed, and the compiler's own complaint follows.
  std::string first_compiler_error_;
};

}  // namespace wheelfarm
