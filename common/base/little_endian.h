// Bounds-checked reads from untrusted binary data.
#pragma once

#include <absl/strings/string_view.h>

#include <bit>
#include <cstdint>
#include <cstring>

namespace wheelfarm {

// Returns whether `size` bytes from `offset` lie within `bytes`. The check cannot overflow.
inline bool InBounds(absl::string_view bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset;
}

// Returns the little-endian number at `offset`, or 0 if it does not lie wholly within `bytes`.
template <typename Number>
uint64_t NumberAt(absl::string_view bytes, uint64_t offset) {
  static_assert(std::endian::native == std::endian::little);
  Number number = 0;
  if (InBounds(bytes, offset, sizeof number)) std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

}  // namespace wheelfarm
