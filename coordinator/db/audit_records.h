// The audit log. An entry is never removed.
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

// Part of the transaction that does it.
absl::Status AppendAuditEvent(Sqlite& sqlite, const AuditEvent& audit_event, absl::Time now);

// For a change that is not one transaction. It is recorded before it begins, so that no kill can hide it. On a full
// disk it is made all the same, since it may be the cure, and only the coordinator's own log tells of it.
absl::Status Audited(Database& database, const AuditEvent& audit_event, absl::FunctionRef<absl::Status()> change);

absl::StatusOr<v1::ListAuditResponse> ListAudit(Database& database, const v1::ListAuditRequest& request);

}  // namespace wheelfarm
