#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/digest.h"
#include "common/base/files.h"

namespace wheelfarm {

// A file of a known digest that arrives in one transfer or several. What has arrived stays on disk between them.
class PartialFile {
 public:
  // Takes up what is at `path`. While another transfer has it, waits as long as `is_wanted`; then CANCELLED.
  static absl::StatusOr<PartialFile> Open(const fs::path& path, std::string sha256,
                                          absl::FunctionRef<bool()> is_wanted);

  int64_t size_bytes() const { return hash_.size_bytes(); }

  absl::Status Append(absl::string_view bytes);

  // Moves it to `destination`, on the same file system. DATA_LOSS, and it is removed, unless it has the digest.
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
