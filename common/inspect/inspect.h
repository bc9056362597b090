// Inspects a wheel or a shared library, without running anything in it.
#pragma once

#include <absl/status/statusor.h>

#include "common/base/cancellation.h"
#include "common/catalog/catalog.h"
#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

// Checks every file against RECORD, and temporarily unpacks the ELF files under `scratch`. Returns INVALID_ARGUMENT
// with what is malformed, or CANCELLED if `stop` is cancelled.
absl::StatusOr<v1::Inspection> InspectWheel(const fs::path& path, const Catalog& catalog, const fs::path& scratch,
                                            const CancellationToken& stop);

// Does the same for a wheel or an ELF file, which it tells apart by their contents.
absl::StatusOr<v1::Inspection> InspectFile(const fs::path& path, const Catalog& catalog, const fs::path& scratch,
                                           const CancellationToken& stop);

// Inspects the files that pip has installed from a wheel, given their .dist-info directory. It checks no digests, and
// fills in only the binaries and the requirements other than Python.
absl::StatusOr<v1::Inspection> InspectInstalled(const fs::path& dist_info, const std::string& version,
                                                const Catalog& catalog, const CancellationToken& stop);

}  // namespace wheelfarm
