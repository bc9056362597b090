// Looking into a wheel or a shared library. Nothing in it is run.
#pragma once

#include <absl/status/statusor.h>

#include "common/base/cancellation.h"
#include "common/catalog/catalog.h"
#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

// Checks every file against RECORD, and unpacks the ELF files under `scratch` for as long as it takes.
// INVALID_ARGUMENT says what is malformed; CANCELLED on `stop`.
absl::StatusOr<v1::Inspection> InspectWheel(const fs::path& path, const Catalog& catalog, const fs::path& scratch,
                                            const CancellationToken& stop);

// The same for a wheel or an ELF file, told apart by their contents.
absl::StatusOr<v1::Inspection> InspectFile(const fs::path& path, const Catalog& catalog, const fs::path& scratch,
                                           const CancellationToken& stop);

}  // namespace wheelfarm
