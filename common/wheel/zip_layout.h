// The checks of a zip file that libzip does not make.
#pragma once

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <cstdint>

namespace wheelfarm {

// TensorFlow has some 13,000 files, and 2 GB with CUDA.
inline constexpr uint64_t kMaxMembers = 200'000;
inline constexpr uint64_t kMaxUnpackedBytes = uint64_t{32} << 30;

// OK if every program would read the same members from it, and unpacking them is safe. Otherwise INVALID_ARGUMENT: it
// is cut short, its members overlap or repeat, a name leaves the directory, a member is a link, or it is a bomb.
absl::Status CheckZipLayout(absl::string_view zip);

}  // namespace wheelfarm
