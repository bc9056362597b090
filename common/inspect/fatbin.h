// Reads fatbins, the containers in which CUDA compilers put GPU code. The targets of machine code are in a container's
// headers, and the target of PTX is in its first lines.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

// Returns every container in one section, grouped by targets. ".nv_fatbin" contains nothing else, so damage there gives
// INVALID_ARGUMENT. In any other section, bytes that only start like a container are skipped.
absl::StatusOr<std::vector<v1::GpuCode>> FindGpuCode(absl::string_view section, absl::string_view bytes);

}  // namespace wheelfarm
