// From what a wheel holds to what it asks of a machine. These are pure functions.
#pragma once

#include <string>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

// Above this share of AVX instructions, a library was compiled for AVX. Below it, they are chosen at run time.
inline constexpr double kCompiledForAvx = 0.5;

// The largest that is not NVIDIA's, and whose instructions therefore show how the wheel was compiled; or null.
const v1::Binary* MainBinary(const v1::Inspection& inspection);

// Of all but the Python. `claimed_cuda` is what the wheel says of itself, if anything.
v1::Requirements RequirementsOf(const v1::Inspection& inspection, const std::string& claimed_cuda,
                                const Catalog& catalog);

}  // namespace wheelfarm
