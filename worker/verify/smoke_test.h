// The question that scripts/smoke_test.py is asked, and the judging of its answer. These are pure functions.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>

#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// Small whole numbers, whose product 32-bit floats hold exactly in any order of summing. The sizes are odd and above a
// vector's width, so that both a kernel's vector loop and its tail are used.
struct MatmulProblem {
  static MatmulProblem FromSeed(uint32_t seed);

  std::string left_json;
  std::string right_json;
  // Row by row, with commas.
  std::string product;
};

// The value that the script printed under `key`. NOT_FOUND if it did not get that far.
absl::StatusOr<std::string> Said(const std::string& output, absl::string_view key);

// Each returns what was shown, or an error saying what is wrong: NOT_FOUND if the script did not get that far.
absl::StatusOr<std::string> JudgeImport(const std::string& output, const v1::Spec& spec);
absl::StatusOr<std::string> JudgeProduct(const std::string& output, const MatmulProblem& problem,
                                         const std::string& device);

}  // namespace wheelfarm
