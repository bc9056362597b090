// A GPU's compute capability, stored as a number whose last digit is the minor version: 86 is 8.6, and 120 is 12.0.
#pragma once

#include <absl/strings/string_view.h>

#include <optional>
#include <string>

namespace wheelfarm {

struct Capability {
  int number = 0;
  // PTX is wanted as well as machine code.
  bool ptx = false;

  // Parses "8.6", "86", "sm_86", "compute_86" and "8.6+ptx". The text must be in lower case.
  static std::optional<Capability> Parse(absl::string_view text);

  // Returns text such as "8.6".
  std::string Dotted() const;
  // Returns text such as "sm_86", or "compute_86" with PTX.
  std::string Named() const;

  // Machine code runs on a GPU with the same major version and an equal or higher minor version.
  bool RunsOn(const Capability& gpu) const { return gpu.number / 10 == number / 10 && gpu.number >= number; }
};

}  // namespace wheelfarm
