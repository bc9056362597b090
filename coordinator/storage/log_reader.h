#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "coordinator/storage/compression.h"

namespace wheelfarm {

// One log as it was when it was opened, read forwards in constant memory.
class LogReader {
 public:
  static absl::StatusOr<LogReader> OfPlainFile(Fd file);
  static absl::StatusOr<LogReader> OfArchive(Fd file);
  static LogReader OfText(std::string text);

  int64_t size() const { return size_; }

  // Skipping through an archive takes time, so `go_on` is asked meanwhile.
  absl::Status SkipTo(int64_t offset, absl::FunctionRef<absl::Status()> go_on);
  // Empty at the end.
  absl::StatusOr<std::string> Next();

 private:
  LogReader() = default;

  Fd plain_;
  std::optional<Decompressor> archive_;
  // What Next gives first.
  std::string held_;
  int64_t size_ = 0;
  int64_t offset_ = 0;
};

}  // namespace wheelfarm
