// Chooses the labels of wheels (the part of a version after the "+"), so that a version that a user has pinned never
// comes to mean another build, even after the database is restored from a backup.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "coordinator/db/database.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

struct WheelName {
  std::string label;
  // One more than the number of wheels that the spec has had.
  int build_number = 1;

  bool operator==(const WheelName&) const = default;
};

// Returns the label that the spec already has. A new spec gets `label`, with more digits of its hash if another variant
// has that label.
absl::StatusOr<std::string> ChooseLabel(Database& database, const std::string& spec_id, const v1::Spec& spec,
                                        const std::string& label);

// Returns the name of the spec's next wheel. A later build gets the suffix ".bN", unless it replaces wheels that were
// withdrawn as faulty: it then takes their label, so that pins of them install it. After a restore, every new label
// also gets that restore's tag.
absl::StatusOr<WheelName> NextWheelName(Database& database, const std::string& spec_id, const std::string& label);

// The `identity` table has one row, for the last restore, once the state directory has had an identity file.
absl::StatusOr<bool> HasIdentityRow(Database& database);
absl::Status InsertIdentityRow(Sqlite& sqlite);

// Records that the database was restored from an older copy. The farm may have published wheels that the copy does not
// know, so new labels get a random tag that none of those wheels can have, and running builds start again. The
// identity row must exist.
absl::Status RecordRestore(Sqlite& sqlite, absl::Time now);

// Returns the time of the last RecordRestore, or the infinite past.
absl::StatusOr<absl::Time> LastRestoreTime(Sqlite& sqlite);

}  // namespace wheelfarm
