// The audit log. An entry is never removed.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "coordinator/access/caller.h"
#include "coordinator/store/database.h"

namespace wheelfarm {

struct Deed {
  Caller caller;
  std::string action;
  std::string subject;
};

// Part of the transaction that does it.
absl::Status RecordDone(Sqlite& sqlite, const Deed& deed, absl::Time now);

// For a change that is not one transaction. It is recorded before it begins, so that no kill can hide it. On a full
// disk it is made all the same, since it may be the cure, and only the coordinator's own log tells of it.
absl::Status Audited(Database& database, const Deed& deed, absl::FunctionRef<absl::Status()> change);

absl::StatusOr<v1::ListAuditResponse> ListAudit(Database& database, const v1::ListAuditRequest& request);

}  // namespace wheelfarm
