#pragma once

#include <absl/status/status.h>

#include <cstdint>

#include "common/base/files.h"

namespace wheelfarm {

// Uploads and logs leave this much to the database, so that the farm can still cancel, revoke and collect garbage.
inline constexpr uintmax_t kReservedBytes = 16 << 20;

inline absl::Status DiskIsFull() {
  return absl::ResourceExhaustedError(
      "the coordinator's disk is full; free some space there, or run 'wheelfarm admin gc'");
}

inline absl::Status CheckFreeSpace(const fs::path& directory, std::size_t bytes) {
  std::error_code error;
  return fs::space(directory, error).available >= kReservedBytes + bytes ? absl::OkStatus() : DiskIsFull();
}

}  // namespace wheelfarm
