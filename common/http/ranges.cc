#include "common/http/ranges.h"

#include <absl/strings/numbers.h>
#include <re2/re2.h>

#include <algorithm>
#include <limits>
#include <string>

namespace wheelfarm {
namespace {

int64_t Saturated(const std::string& digits) {
  int64_t number = 0;
  return absl::SimpleAtoi(digits, &number) ? number : std::numeric_limits<int64_t>::max();
}

}  // namespace

std::optional<ByteRange> ParseRange(absl::string_view header, int64_t file_size) {
  static const RE2 kRange(R"((?i)bytes=(\d*)-(\d*))", RE2::Latin1);
  std::string first;
  std::string last;
  if (!RE2::FullMatch({header.data(), header.size()}, kRange, &first, &last) || (first + last).empty())
    return std::nullopt;
  if (first.empty()) {
    const int64_t size = std::min(Saturated(last), file_size);
    return ByteRange{file_size - size, size};
  }
  if (Saturated(last) < Saturated(first)) return std::nullopt;
  const int64_t offset = std::min(Saturated(first), file_size);
  return ByteRange{offset, std::min(Saturated(last), file_size - 1) + 1 - offset};
}

}  // namespace wheelfarm
