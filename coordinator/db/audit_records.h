// The audit log: who changed what, and with what outcome. An entry is never removed.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "coordinator/db/caller.h"
#include "coordinator/db/database.h"

namespace wheelfarm {

struct AuditEvent {
  Caller caller;
  std::string action;
  std::string subject;
};

// Records a change that is done. Call it in the transaction that makes the change.
absl::Status AppendAuditEvent(Sqlite& sqlite, const AuditEvent& event, absl::Time now);

// Runs and records a change that is not one transaction, and returns its status. The entry is written before the change
// begins, so that a kill cannot hide it. On a full disk the change still runs, since it may free space, and is recorded
// only in the coordinator's own log.
absl::Status RunAudited(Database& database, const AuditEvent& event, absl::FunctionRef<absl::Status()> change);

// Returns a page of entries, the newest first.
absl::StatusOr<v1::ListAuditResponse> ListAudit(Database& database, const v1::ListAuditRequest& request);

}  // namespace wheelfarm
