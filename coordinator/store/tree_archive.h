#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "coordinator/store/blob_store.h"

namespace wheelfarm {

// Stores a source tree as a tar archive and returns its SHA-256. Only names, contents, links and the executable bit
// count, so equal trees have equal digests on every machine. What a build by hand leaves behind is left out.
absl::StatusOr<std::string> StoreTree(const fs::path& directory, const BlobStore& blobs);

}  // namespace wheelfarm
