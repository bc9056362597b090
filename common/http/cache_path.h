// The paths of Bazel's HTTP cache protocol.
#pragma once

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/string_view.h>
#include <absl/strings/strip.h>

#include <optional>
#include <string>

#include "common/base/digest.h"

namespace wheelfarm {

struct CacheKey {
  // The key names an action's result ("ac"), rather than a file that is addressed by its contents ("cas").
  bool is_result = false;
  std::string hash;

  // Parses "/ac/HASH" or "/cas/HASH".
  static std::optional<CacheKey> FromPath(absl::string_view path) {
    const bool is_result = absl::ConsumePrefix(&path, "/ac/");
    if (!(is_result || absl::ConsumePrefix(&path, "/cas/")) || !IsSha256Hex(path)) return std::nullopt;
    return CacheKey{is_result, std::string(path)};
  }

  int64_t max_bytes() const { return is_result ? int64_t{16} << 20 : int64_t{16} << 30; }
  std::string Path() const { return absl::StrCat(is_result ? "/ac/" : "/cas/", hash); }
};

}  // namespace wheelfarm
