// The Range header, by which pip resumes a download and uv reads a wheel's end.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <optional>

namespace wheelfarm {

struct ByteRange {
  int64_t offset = 0;
  // 0 if none of it is in the file.
  int64_t size = 0;
};

// Takes "bytes=A-B", "bytes=A-" and "bytes=-N". Nothing for any other header, to which the whole file is the answer.
std::optional<ByteRange> ParseRange(absl::string_view header, int64_t file_size);

}  // namespace wheelfarm
