// Contents for the tests of the cache.
#pragma once

#include <cstdint>
#include <string>

namespace wheelfarm {

inline constexpr int64_t kMegabyte = 1 << 20;
// Ten of these fit a megabyte, and eleven do not.
inline constexpr int kTenth = 96 << 10;

inline std::string Blob(int number, int size = kTenth) {
  std::string bytes = std::to_string(number);
  bytes.resize(size, '.');
  return bytes;
}

}  // namespace wheelfarm
