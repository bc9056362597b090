#include "coordinator/db/audit_records.h"

#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/credentials.h"
#include "coordinator/db/listing.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxAuditTextBytes = 400;
constexpr const char* kOutcomeDone = "done";

std::string SanitizeForAudit(absl::string_view text) { return RedactTokens(PrintableLine(text, kMaxAuditTextBytes)); }

absl::StatusOr<int64_t> InsertAuditEntry(Sqlite& sqlite, const AuditEvent& event, const char* outcome, absl::Time now) {
  return sqlite.QueryInteger(
      "INSERT INTO audit (time_us, user, address, action, subject, outcome) VALUES (?, ?, ?, ?, ?, ?) RETURNING number",
      {absl::ToUnixMicros(now), event.caller.name, event.caller.address, event.action, SanitizeForAudit(event.subject),
       outcome});
}

}  // namespace

absl::Status AppendAuditEvent(Sqlite& sqlite, const AuditEvent& event, absl::Time now) {
  return InsertAuditEntry(sqlite, event, kOutcomeDone, now).status();
}

absl::Status RunAudited(Database& database, const AuditEvent& event, absl::FunctionRef<absl::Status()> change) {
  int64_t number = 0;
  const absl::Status begun = database.Write([&](Sqlite& sqlite) {
    ASSIGN_OR_RETURN(number, InsertAuditEntry(sqlite, event, "begun", absl::Now()));
    return absl::OkStatus();
  });
  if (!absl::IsResourceExhausted(begun)) RETURN_IF_ERROR(begun);
  absl::Status status = change();
  const std::string outcome = status.ok() ? kOutcomeDone : SanitizeForAudit(status.message());
  const auto record_outcome = [&](Sqlite& sqlite) {
    return sqlite.Run("UPDATE audit SET outcome = ? WHERE number = ?", {outcome, number});
  };
  if (!begun.ok() || !database.Write(record_outcome).ok()) {
    spdlog::warn("missing from the audit log: {}: {} {}: {}", event.caller.name, event.action,
                 SanitizeForAudit(event.subject), outcome);
  }
  return status;
}

absl::StatusOr<v1::ListAuditResponse> ListAudit(Database& database, const v1::ListAuditRequest& request) {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::FromRequest(request.page_size(), request.page_token()));
  const SqlFilter filter = RestrictToValue({}, "user", request.user());
  ASSIGN_OR_RETURN(const RowIdPage found, ListPage(database, "SELECT number FROM audit", "number", filter, page));
  v1::ListAuditResponse response;
  for (const int64_t number : found.row_ids) {
    const auto read = [&](SqlRow& row) {
      v1::AuditEntry& entry = *response.add_entries();
      entry.set_number(number);
      *entry.mutable_time() = TimeFromSql(row.Integer());
      entry.set_user(row.Text());
      entry.set_address(row.Text());
      entry.set_action(row.Text());
      entry.set_subject(row.Text());
      entry.set_outcome(row.Text());
    };
    RETURN_IF_ERROR(database.Query(
        "SELECT time_us, user, address, action, subject, outcome FROM audit WHERE number = ?", {number}, read));
  }
  response.set_next_page_token(found.next_token);
  return response;
}

}  // namespace wheelfarm
