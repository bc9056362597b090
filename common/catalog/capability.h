// A GPU's compute capability, as a number whose last digit is the minor: 86 is 8.6, and 120 is 12.0.
#pragma once

#include <absl/strings/string_view.h>

#include <optional>
#include <string>

namespace wheelfarm {

struct Capability {
  int number = 0;
  // PTX is wanted as well as machine code.
  bool ptx = false;

  // Takes "8.6", "86", "sm_86", "compute_86" and "8.6+ptx", in lower case.
  static std::optional<Capability> Parse(absl::string_view text);

  // "8.6".
  std::string Dotted() const;
  // "sm_86", or "compute_86" with PTX.
  std::string Named() const;

  // Machine code runs within its major, on an equal or higher minor.
  bool RunsOn(const Capability& gpu) const { return gpu.number / 10 == number / 10 && gpu.number >= number; }
};

}  // namespace wheelfarm
