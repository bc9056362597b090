#pragma once

#include <absl/status/status.h>
#include <absl/types/span.h>

#include "coordinator/db/sqlite.h"

namespace wheelfarm {

// Migration n takes the database from version n-1 to n. A released one never changes; add another.
absl::Span<const char* const> Migrations();

// Applies those that the database lacks, each in one transaction with its new version number.
// FAILED_PRECONDITION, with nothing touched, if the database is newer than all of them.
absl::Status Migrate(Sqlite& sqlite, absl::Span<const char* const> migrations);

}  // namespace wheelfarm
