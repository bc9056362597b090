#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/digest.h"
#include "common/base/files.h"

namespace wheelfarm {

// A file with a known digest that arrives in one or more transfers. The bytes received so far stay on disk between
// transfers, so that the next one can resume.
class PartialFile {
 public:
  // Opens or resumes the file at `path`. If another transfer has it open, waits while `keep_waiting` returns true, and
  // then returns CANCELLED.
  static absl::StatusOr<PartialFile> Open(const fs::path& path, std::string sha256,
                                          absl::FunctionRef<bool()> keep_waiting);

  int64_t size_bytes() const { return hash_.size_bytes(); }

  absl::Status Append(absl::string_view bytes);

  // Moves the file to `destination`, on the same file system. If its digest is wrong, removes it and returns DATA_LOSS.
  absl::Status CommitAs(const fs::path& destination, bool durable) &&;

  void Discard() &&;

 private:
  PartialFile(fs::path path, Fd file, std::string sha256)
      : path_(std::move(path)), file_(std::move(file)), sha256_(std::move(sha256)) {}

  fs::path path_;
  Fd file_;
  std::string sha256_;
  Sha256 hash_;
};

}  // namespace wheelfarm
