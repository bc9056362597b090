// Counts the vector instructions in x86-64 code.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "common/base/cancellation.h"
#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

// Decodes all the code, on every core, because a sample can be off by a factor of four. Returns CANCELLED if `stop` is
// cancelled.
absl::StatusOr<v1::Instructions> CountInstructions(const std::vector<absl::string_view>& code,
                                                   const CancellationToken& stop);

int64_t VectorInstructions(const v1::Instructions& counts);

// Returns `count` as a fraction of all the vector instructions.
double ShareOf(int64_t count, const v1::Instructions& counts);

// Returns the fraction of the vector instructions that are AVX or a later extension.
double AvxShare(const v1::Instructions& counts);

}  // namespace wheelfarm
