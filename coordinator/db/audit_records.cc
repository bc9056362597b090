#include "coordinator/db/audit_records.h"

#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/token_file.h"
#include "coordinator/db/listing.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxTextBytes = 400;
constexpr const char* kDone = "done";

std::string Recordable(absl::string_view text) { return WithoutTokens(PrintableLine(text, kMaxTextBytes)); }

absl::StatusOr<int64_t> Insert(Sqlite& sqlite, const AuditEvent& audit_event, const char* outcome, absl::Time now) {
  return sqlite.QueryInteger(
      "INSERT INTO audit (time_us, user, address, action, subject, outcome) VALUES (?, ?, ?, ?, ?, ?) RETURNING number",
      {absl::ToUnixMicros(now), audit_event.caller.name, audit_event.caller.address, audit_event.action,
       Recordable(audit_event.subject), outcome});
}

}  // namespace

absl::Status AppendAuditEvent(Sqlite& sqlite, const AuditEvent& audit_event, absl::Time now) {
  return Insert(sqlite, audit_event, kDone, now).status();
}

absl::Status Audited(Database& database, const AuditEvent& audit_event, absl::FunctionRef<absl::Status()> change) {
  int64_t number = 0;
  const absl::Status begun = database.Write([&](Sqlite& sqlite) {
    ASSIGN_OR_RETURN(number, Insert(sqlite, audit_event, "begun", absl::Now()));
    return absl::OkStatus();
  });
  if (!absl::IsResourceExhausted(begun)) RETURN_IF_ERROR(begun);
  absl::Status status = change();
  const std::string outcome = status.ok() ? kDone : Recordable(status.message());
  const auto conclude = [&](Sqlite& sqlite) {
    return sqlite.Run("UPDATE audit SET outcome = ? WHERE number = ?", {outcome, number});
  };
  if (!begun.ok() || !database.Write(conclude).ok()) {
    spdlog::warn("missing from the audit log: {}: {} {}: {}", audit_event.caller.name, audit_event.action,
                 Recordable(audit_event.subject), outcome);
  }
  return status;
}

absl::StatusOr<v1::ListAuditResponse> ListAudit(Database& database, const v1::ListAuditRequest& request) {
  ASSIGN_OR_RETURN(const Page page, Page::FromRequest(request.page_size(), request.page_token()));
  const SqlFilter filter = request.user().empty() ? SqlFilter() : SqlFilter{" AND user = ?", {request.user()}};
  ASSIGN_OR_RETURN(const PageOfNumbers found, ListPage(database, "SELECT number FROM audit", "number", filter, page));
  v1::ListAuditResponse response;
  for (const int64_t number : found.numbers) {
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
