// Reserves the last of the disk's space for the database.
#pragma once

#include <absl/status/status.h>

#include <cstdint>

#include "common/base/files.h"

namespace wheelfarm {

// Uploads and logs leave this much free, so that the farm can still cancel jobs, revoke tokens and collect garbage.
inline constexpr uintmax_t kDatabaseReserveBytes = 16 << 20;

inline absl::Status DiskFullError() {
  return absl::ResourceExhaustedError(
      "the coordinator's disk is full; free some space there, or run 'wheelfarm admin gc'");
}

// Fails with RESOURCE_EXHAUSTED if writing `bytes` under `directory` would use the reserve.
inline absl::Status CheckFreeSpace(const fs::path& directory, std::size_t bytes) {
  std::error_code error;
  return fs::space(directory, error).available >= kDatabaseReserveBytes + bytes ? absl::OkStatus() : DiskFullError();
}

}  // namespace wheelfarm
