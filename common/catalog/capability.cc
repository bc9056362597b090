#include "common/catalog/capability.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

namespace wheelfarm {

std::optional<Capability> Capability::Parse(absl::string_view text) {
  static const RE2 kCapability(R"((sm|compute)?_?([1-9]\d?)\.?(\d)(\+ptx)?)");
  std::string kind;
  int major = 0;
  int minor = 0;
  std::string ptx;
  if (!RE2::FullMatch(std::string(text), kCapability, &kind, &major, &minor, &ptx)) return std::nullopt;
  return Capability{.number = major * 10 + minor, .ptx = kind == "compute" || !ptx.empty()};
}

std::string Capability::Dotted() const { return absl::StrCat(number / 10, ".", number % 10); }

std::string Capability::Named() const { return absl::StrCat(ptx ? "compute_" : "sm_", number); }

}  // namespace wheelfarm
