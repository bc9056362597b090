#pragma once

#include <absl/status/statusor.h>

#include "common/base/files.h"

namespace wheelfarm {

// A plain file's bytes, read-only. They take no heap, and the kernel drops them when it needs the room.
class MappedFile {
 public:
  // INVALID_ARGUMENT if it is no plain file.
  static absl::StatusOr<MappedFile> Open(const fs::path& path);
  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  ~MappedFile();

  absl::string_view bytes() const { return bytes_; }

 private:
  explicit MappedFile(absl::string_view bytes) : bytes_(bytes) {}

  absl::string_view bytes_;
};

}  // namespace wheelfarm
