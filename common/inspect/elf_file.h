// Reads ELF files, which may be malformed or hostile.
#pragma once

#include <absl/status/statusor.h>

#include "common/base/cancellation.h"
#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

inline constexpr absl::string_view kElfMagic = "\177ELF";
inline constexpr const char* kOwnArchitecture = "x86-64";

// Reads an untrusted ELF file's needs, instructions and GPU code, and fills in everything but the path. Returns
// INVALID_ARGUMENT if the file is malformed, and UNIMPLEMENTED if it is not for a CPU's loader, as with an object file
// or a cubin.
absl::StatusOr<v1::Binary> InspectElf(absl::string_view bytes, const CancellationToken& stop);

}  // namespace wheelfarm
