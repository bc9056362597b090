// What is wrong with a set of choices. The search for good ones asks thousands of times, so words come only on demand.
#pragma once

#include <string>
#include <vector>

#include "common/resolver/choices.h"

namespace wheelfarm {

// The choices that the farm may make otherwise, as bits.
enum OpenChoice : unsigned { kCudaChoice = 1, kCudnnChoice = 2, kCompilerChoice = 4, kFeatureChoice = 8 };

struct Violation {
  enum Weight {
    kRefusal,
    // It would be a refusal, but the source is not the plain release.
    kWaived,
    kWarning,
  };

  Weight weight;
  // The flag to change.
  absl::string_view flag;
  // The open choices that it depends on.
  unsigned involves;
  bool patchable;
  std::string message;
};

enum class Wording { kNone, kFull };

std::vector<Violation> CheckConstraints(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices,
                                        Wording wording = Wording::kNone);

// Whether there is a refusal, about `flag` if that is given.
bool Refuses(const std::vector<Violation>& violations, absl::string_view flag = "");

// Where the choices leave what the release was tested with. The search pays no heed to these.
std::vector<Violation> Untested(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices);

}  // namespace wheelfarm
