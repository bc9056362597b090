// The input of scripts/smoke_test.py, and the validation of its output. These are pure functions.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>

#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// Two matrices of small whole numbers, whose product is exact in 32-bit floats in any order of summing. The sizes are
// odd and above a vector's width, so that both a kernel's vector loop and its tail are used.
struct MatmulProblem {
  static MatmulProblem FromSeed(uint32_t seed);

  std::string left_json;
  std::string right_json;
  // The expected product, row by row, separated by commas.
  std::string product;
};

// Returns the value that the script printed under `key`, or NOT_FOUND if it did not get that far.
absl::StatusOr<std::string> ReportedValue(const std::string& output, absl::string_view key);

// These return what the output shows, or what is wrong with it. The error is NOT_FOUND if the script stopped early.
absl::StatusOr<std::string> ValidateImport(const std::string& output, const v1::Spec& spec);
absl::StatusOr<std::string> ValidateProduct(const std::string& output, const MatmulProblem& problem,
                                            const std::string& device);

}  // namespace wheelfarm
