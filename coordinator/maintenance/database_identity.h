// Whether a state directory's database is the one that its files were stored with. The file `identity` beside it says
// which farm that is, which copy of the database, and its newest wheel.
#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "coordinator/db/database.h"

namespace wheelfarm {

// Makes a database only for a state that holds no files yet. Where the database is missing, empty, damaged or another
// farm's, the error says how to restore it, and nothing is changed. One that is a copy, or older than the files, gets
// labels of its own from now on.
absl::StatusOr<std::unique_ptr<Database>> OpenDatabaseOf(const fs::path& state);

// Brings the identity file up to date. Call it soon after a wheel is published.
absl::Status SaveIdentity(const fs::path& state, Database& database);

}  // namespace wheelfarm
