// Checks that a state directory's database is the one that its files were stored with. The file `identity` beside the
// database records the farm's id, which copy of the database is in use, and the newest wheel.
#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "coordinator/db/database.h"

namespace wheelfarm {

// Opens the database of a state directory, and creates one only if the directory has no stored files yet. If the
// database is missing, empty, damaged or another farm's, this fails with DATA_LOSS, says how to restore it, and changes
// nothing. A database that is a copy, or is older than the files, is recorded as restored: see RecordRestore.
absl::StatusOr<std::unique_ptr<Database>> OpenStateDatabase(const fs::path& state);

// Brings the identity file up to date. Call it soon after a wheel is published.
absl::Status UpdateIdentityFile(const fs::path& state, Database& database);

}  // namespace wheelfarm
