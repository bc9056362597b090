#pragma once

#include <absl/status/statusor.h>

#include "common/base/cancellation.h"
#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

inline constexpr absl::string_view kElfMagic = "\177ELF";
inline constexpr const char* kOwnArchitecture = "x86-64";

// Fills in all but the path. INVALID_ARGUMENT if it is malformed; UNIMPLEMENTED if it is an ELF file that a CPU's
// loader has no use for, such as an object file or a cubin.
absl::StatusOr<v1::Binary> InspectElf(absl::string_view bytes, const CancellationToken& stop);

}  // namespace wheelfarm
