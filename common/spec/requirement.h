// pip's requirements.
#pragma once

#include <absl/strings/string_view.h>

#include <optional>
#include <string>

namespace wheelfarm {

// One spelling of "NumPy >= 1.20, <2" or of a URL. Nothing for an option, a path, or a URL with a password.
std::optional<std::string> CanonicalRequirement(absl::string_view text);

// The package's normal name; empty for a URL that gives none.
std::string RequirementName(const std::string& requirement);

// "NAME @ git+URL@REF#FRAGMENT", in parts.
struct GitRequirement {
  static std::optional<GitRequirement> Parse(const std::string& requirement);
  std::string ToString() const;

  std::string before;
  std::string url;
  // Empty for the default branch.
  std::string ref;
  std::string after;
};

}  // namespace wheelfarm
