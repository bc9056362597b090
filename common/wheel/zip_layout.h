// Checks a zip file for the problems that libzip does not look for.
#pragma once

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <cstdint>

namespace wheelfarm {

// TensorFlow has some 13,000 files, and 2 GB with CUDA.
inline constexpr uint64_t kMaxMembers = 200'000;
inline constexpr uint64_t kMaxUnpackedBytes = uint64_t{32} << 30;

// Returns OK if every program would read the same members from the file, and unpacking them is safe. Returns
// INVALID_ARGUMENT if the file is cut short or is a zip bomb, or if a member overlaps or repeats another, is a link, or
// has a name that leaves the directory.
absl::Status CheckZipLayout(absl::string_view zip);

}  // namespace wheelfarm
