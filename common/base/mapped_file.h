#pragma once

#include <absl/status/statusor.h>

#include "common/base/files.h"

namespace wheelfarm {

// A regular file that is mapped read-only. Its bytes take no heap, and the kernel evicts them when memory is short.
class MappedFile {
 public:
  // Returns INVALID_ARGUMENT if `path` is not a regular file.
  static absl::StatusOr<MappedFile> Open(const fs::path& path);
  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  ~MappedFile();

  absl::string_view bytes() const { return bytes_; }

 private:
  explicit MappedFile(absl::string_view bytes) : bytes_(bytes) {}

  absl::string_view bytes_;
};

}  // namespace wheelfarm
