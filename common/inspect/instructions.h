// Which vector instructions x86-64 code has.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "common/base/cancellation.h"
#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

// Decodes all of it, on every core: a sample can be off by a factor of four. CANCELLED on `stop`.
absl::StatusOr<v1::Instructions> CountInstructions(const std::vector<absl::string_view>& code,
                                                   const CancellationToken& stop);

int64_t VectorInstructions(const v1::Instructions& counts);

// The part of the vector instructions that `count` is, from 0 to 1.
double ShareOf(int64_t count, const v1::Instructions& counts);

// That of AVX and all that came after it.
double AvxShare(const v1::Instructions& counts);

}  // namespace wheelfarm
