// Parses pip's requirement specifiers.
#pragma once

#include <absl/strings/string_view.h>

#include <optional>
#include <string>

namespace wheelfarm {

// Returns the canonical spelling of a requirement such as "NumPy >= 1.20, <2", or of a URL. Returns nothing for an
// option, a path, or a URL with a password.
std::optional<std::string> CanonicalRequirement(absl::string_view text);

// Returns the package's normalised name, or an empty string for a URL that names no package.
std::string RequirementName(const std::string& requirement);

// The parts of a requirement of the form "NAME @ git+URL@REF#FRAGMENT".
struct GitRequirement {
  static std::optional<GitRequirement> Parse(const std::string& requirement);
  std::string ToString() const;

  std::string before;
  std::string url;
  // An empty ref stands for the default branch.
  std::string ref;
  std::string after;
};

}  // namespace wheelfarm
