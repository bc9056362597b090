// The labels of later wheels. A pinned version must never come to mean other bytes.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "coordinator/db/database.h"

namespace wheelfarm {

struct WheelName {
  std::string label;
  // One more than the spec has had wheels.
  int build_number = 1;

  bool operator==(const WheelName&) const = default;
};

// Without the parts that NextWheelName adds.
std::string BaseLabel(std::string label);

// For the spec's next wheel. A later build gets ".bN", unless it replaces wheels that were withdrawn as faulty, whose
// pins it takes over. After a restore, every new label gets that restore's tag.
absl::StatusOr<WheelName> NextWheelName(Database& database, const std::string& spec_id, const std::string& label);

// Part of a transaction. The farm may have published wheels that this database has never heard of, so from now on it
// uses labels that none of them can have. Builds under way start again.
absl::Status StartLabelsAfterRestore(Sqlite& sqlite, absl::Time now);

// When that was last done, or the infinite past.
absl::StatusOr<absl::Time> LastRestore(Sqlite& sqlite);

}  // namespace wheelfarm
