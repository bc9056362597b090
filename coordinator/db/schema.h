// The database's tables, as a list of migrations.
#pragma once

#include <absl/status/status.h>
#include <absl/types/span.h>

#include "coordinator/db/sqlite.h"

namespace wheelfarm {

// Returns the migrations in order: the nth takes the database from version n-1 to n. Never edit a migration that has
// been released; add a new one.
absl::Span<const char* const> Migrations();

// Applies the migrations that the database lacks, each in one transaction with its new version number. Fails with
// FAILED_PRECONDITION, and changes nothing, if the database is newer than the last migration.
absl::Status Migrate(Sqlite& sqlite, absl::Span<const char* const> migrations);

}  // namespace wheelfarm
