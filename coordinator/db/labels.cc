#include "coordinator/db/labels.h"

#include <absl/strings/str_cat.h>

#include <set>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/spec/identity.h"
#include "common/spec/label.h"

namespace wheelfarm {

absl::StatusOr<std::string> ChooseLabel(Database& database, const std::string& spec_id, const v1::Spec& spec,
                                        const std::string& label) {
  ASSIGN_OR_RETURN(std::string existing, database.QueryText("SELECT variant FROM specs WHERE id = ?", {spec_id}));
  if (!existing.empty()) return existing;
  bool is_taken = false;
  RETURN_IF_ERROR(database.Query("SELECT spec FROM specs WHERE variant = ? LIMIT 1", {label}, [&](SqlRow& row) {
    v1::Spec other;
    row.Message(&other);
    is_taken = VariantId(other) != VariantId(spec);
  }));
  return is_taken ? label + VariantId(spec).substr(8, 24) : label;
}

absl::StatusOr<WheelName> NextWheelName(Database& database, const std::string& spec_id, const std::string& label) {
  ASSIGN_OR_RETURN(const std::string restore_tag, database.QueryText("SELECT restore_tag FROM identity"));
  WheelName next{StripLabelSuffix(label) + restore_tag};
  std::string last_label;
  std::set<std::string> in_use;
  RETURN_IF_ERROR(
      database.Query("SELECT label, state IN ('YANKED', 'UNPROVEN') FROM wheels WHERE spec_id = ? ORDER BY number",
                     {spec_id}, [&](SqlRow& row) {
                       ++next.build_number;
                       last_label = row.Text();
                       if (row.Integer() == 0) in_use.insert(last_label);
                     }));
  if (last_label.starts_with(next.label) && !in_use.contains(last_label)) {
    next.label = last_label;
  } else if (next.build_number > 1) {
    absl::StrAppend(&next.label, ".b", next.build_number);
  }
  return next;
}

absl::StatusOr<bool> HasIdentityRow(Database& database) {
  ASSIGN_OR_RETURN(const int64_t found, database.QueryInteger("SELECT 1 FROM identity"));
  return found != 0;
}

absl::Status InsertIdentityRow(Sqlite& sqlite) {
  return sqlite.RunScript("INSERT INTO identity (restore_tag) VALUES ('')");
}

absl::StatusOr<absl::Time> LastRestoreTime(Sqlite& sqlite) {
  ASSIGN_OR_RETURN(const int64_t micros, sqlite.QueryInteger("SELECT coalesce(max(restore_us), 0) FROM identity"));
  return micros == 0 ? absl::InfinitePast() : absl::FromUnixMicros(micros);
}

absl::Status RecordRestore(Sqlite& sqlite, absl::Time now) {
  const std::string tag = ".r" + RandomHex(3);
  RETURN_IF_ERROR(sqlite.Run("UPDATE identity SET restore_tag = ?, restore_us = ?", {tag, absl::ToUnixMicros(now)}));
  // A wheel that was awaiting its checks is dropped, since another wheel may have been published under its name.
  RETURN_IF_ERROR(sqlite.Run(
      "UPDATE jobs SET kept_wheel = x'', label = (SELECT variant FROM specs WHERE specs.id = spec_id) || ? || "
      "iif(build_number > 1, '.b' || build_number, '') WHERE end_us IS NULL AND gpu_check_of = ''",
      {tag}));
  RETURN_IF_ERROR(sqlite.Run(
      "UPDATE attempts SET state = 'HANDED_BACK', failure = 'the farm was restored', end_us = ? WHERE end_us IS NULL",
      {absl::ToUnixMicros(now)}));
  return sqlite.RunScript("UPDATE jobs SET state = 'WAITING' WHERE state = 'RUNNING'; DELETE FROM leases");
}

}  // namespace wheelfarm
