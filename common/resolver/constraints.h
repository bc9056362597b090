// Checks a set of choices against the catalog's rules. The search does this thousands of times, so messages are
// formatted only on request.
#pragma once

#include <string>
#include <vector>

#include "common/resolver/choices.h"

namespace wheelfarm {

// One bit for each choice that the search may change.
enum OpenChoice : unsigned { kCudaChoice = 1, kCudnnChoice = 2, kCompilerChoice = 4, kFeatureChoice = 8 };

struct Violation {
  enum Severity {
    kRefusal,
    // The violation would be a refusal, but the source is not the plain release and may have fixed it.
    kWaived,
    kWarning,
  };

  Severity severity;
  // The flag that the user should change.
  absl::string_view flag;
  // The OpenChoice bits that the violation depends on.
  unsigned depends_on;
  bool patchable;
  std::string message;
};

enum class Messages { kNone, kFull };

std::vector<Violation> CheckConstraints(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices,
                                        Messages messages = Messages::kNone);

// Returns whether any violation is a refusal. If `flag` is given, only violations about that flag count.
bool HasRefusal(const std::vector<Violation>& violations, absl::string_view flag = "");

// Returns a warning for each choice that differs from what the release was tested with. The search ignores these.
std::vector<Violation> UntestedWarnings(const ReleaseRules& rules, const ParsedRequest& request,
                                        const Choices& choices);

}  // namespace wheelfarm
