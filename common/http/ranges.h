// Parses the Range header, with which pip resumes a download and uv reads the end of a wheel.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <optional>

namespace wheelfarm {

struct ByteRange {
  int64_t offset = 0;
  // The size is 0 if no part of the range is in the file.
  int64_t size = 0;
};

// Parses "bytes=A-B", "bytes=A-" and "bytes=-N". Returns nothing for any other header, and the whole file is then sent.
std::optional<ByteRange> ParseRange(absl::string_view header, int64_t file_size);

}  // namespace wheelfarm
