#include "coordinator/db/wheel_records.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/checks/report.h"
#include "common/spec/identity.h"

namespace wheelfarm {
namespace {

constexpr const char* kPublishedOrYanked = "state IN ('PUBLISHED', 'YANKED')";

absl::StatusOr<std::vector<v1::Wheel>> SelectWheels(Database& database, const std::string& condition,
                                                    const SqlValues& values) {
  std::vector<v1::Wheel> wheels;
  const auto read = [&](SqlRow& row) {
    v1::Wheel& wheel = wheels.emplace_back();
    row.Message(&wheel);
    row.Message(wheel.mutable_spec());
    wheel.set_variant(row.Text());
    wheel.set_is_private(row.Integer() == 0 && HasUploadedCode(wheel.spec()));
    if (std::string first_user = row.Text(); !IsReleaseBuild(wheel.spec())) wheel.set_owner(std::move(first_user));
    wheel.set_superseded(row.Integer() != 0);
  };
  RETURN_IF_ERROR(database.Query(
      "SELECT wheel, spec, label, shared, (SELECT user FROM askers WHERE askers.job_id = wheels.job_id AND "
      "askers.number = 0), "
      "EXISTS (SELECT 1 FROM wheels AS later WHERE later.spec_id = wheels.spec_id AND later.label = wheels.label AND "
      "later.number > wheels.number AND later.state = 'PUBLISHED') FROM wheels JOIN specs ON specs.id = spec_id "
      "WHERE " +
          condition + " ORDER BY number DESC",
      values, read));
  return wheels;
}

absl::StatusOr<v1::Wheel> SelectWheel(Database& database, const std::string& condition, const SqlValue& value,
                                      const std::string& not_found_message) {
  ASSIGN_OR_RETURN(std::vector<v1::Wheel> wheels, SelectWheels(database, condition, {value}));
  if (wheels.empty()) return absl::NotFoundError(not_found_message + "; 'wheelfarm wheels' lists them");
  return std::move(wheels.front());
}

}  // namespace

absl::Status InsertWheel(Sqlite& sqlite, const v1::Wheel& wheel) {
  return sqlite.Run(
      "INSERT INTO wheels (id, job_id, spec_id, filename, state, awaits_gpu, wheel, family_id, label) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, (SELECT family_id FROM specs WHERE id = ?3), "
      "(SELECT label FROM jobs WHERE id = ?2))",
      {wheel.id(), wheel.job_id(), wheel.spec_id(), wheel.filename(), v1::Wheel::State_Name(wheel.state()),
       static_cast<int64_t>(AwaitsGpuCheck(wheel)), &wheel});
}

absl::Status UpdateWheel(Sqlite& sqlite, const std::string& id, absl::FunctionRef<absl::Status(v1::Wheel&)> change) {
  v1::Wheel wheel;
  RETURN_IF_ERROR(
      sqlite.Query("SELECT wheel FROM wheels WHERE id = ?", {id}, [&](SqlRow& row) { row.Message(&wheel); }));
  if (wheel.id().empty()) return absl::NotFoundError("no wheel has the id " + Quoted(id));
  RETURN_IF_ERROR(change(wheel));
  return sqlite.Run("UPDATE wheels SET state = ?, awaits_gpu = ?, wheel = ? WHERE id = ?",
                    {v1::Wheel::State_Name(wheel.state()), static_cast<int64_t>(AwaitsGpuCheck(wheel)), &wheel, id});
}

absl::StatusOr<v1::Wheel> FindWheel(Database& database, const std::string& name) {
  return SelectWheel(database, "wheels.id = ?1 OR filename = ?1", name,
                     "no wheel has the id or file name " + Quoted(name));
}

absl::StatusOr<v1::Wheel> WheelOfJob(Database& database, int64_t job_id) {
  return SelectWheel(database, "job_id = ?", job_id, "that job has no wheel");
}

absl::StatusOr<bool> WheelExists(Database& database, const std::string& id) {
  return database.HasRow("SELECT 1 FROM wheels WHERE id = ?", {id});
}

absl::StatusOr<std::vector<v1::Wheel>> WheelsOfFamily(Database& database, const std::string& family_id) {
  return SelectWheels(database, absl::StrCat("wheels.family_id = ? AND ", kPublishedOrYanked), {family_id});
}

absl::StatusOr<std::vector<v1::Wheel>> WheelsOfVariant(Database& database, const std::string& variant) {
  return SelectWheels(database, absl::StrCat("label = ? AND ", kPublishedOrYanked), {variant});
}

absl::StatusOr<std::vector<v1::Wheel>> AllWheelsOnIndex(Database& database) {
  return SelectWheels(database, kPublishedOrYanked, {});
}

absl::StatusOr<int64_t> WheelRevision(Database& database) {
  return database.QueryInteger("SELECT number FROM wheel_revision");
}

absl::StatusOr<std::vector<v1::Wheel>> WheelsAwaitingGpu(Database& database) {
  return SelectWheels(database, "awaits_gpu AND state = 'PUBLISHED'", {});
}

absl::StatusOr<v1::ListWheelsResponse> ListWheels(Database& database, const SqlFilter& filter,
                                                  const PageRequest& page) {
  ASSIGN_OR_RETURN(
      const RowIdPage found,
      ListPage(database, "SELECT number FROM wheels JOIN specs ON specs.id = spec_id", "number", filter, page));
  v1::ListWheelsResponse response;
  for (const int64_t number : found.row_ids) {
    ASSIGN_OR_RETURN(*response.add_wheels(), SelectWheel(database, "number = ?", number, "a wheel has gone"));
  }
  response.set_next_page_token(found.next_token);
  return response;
}

absl::StatusOr<std::vector<WheelCount>> CountWheels(Database& database, const SqlFilter& filter) {
  std::vector<WheelCount> counts;
  RETURN_IF_ERROR(
      database.Query("SELECT package, version, cuda, count(*) FROM wheels "
                     "JOIN specs ON specs.id = spec_id WHERE state = 'PUBLISHED'" +
                         filter.terms + " GROUP BY 1, 2, 3",
                     filter.values, [&](SqlRow& row) {
                       counts.push_back({row.Text(), row.Text(), row.Text(), row.Integer()});
                     }));
  return counts;
}

SqlFilter RestrictToPipIndex(SqlFilter filter, bool gpu_check_required) {
  absl::StrAppend(&filter.terms, " AND ", kPublishedOrYanked, gpu_check_required ? " AND NOT awaits_gpu" : "");
  return filter;
}

absl::StatusOr<std::string> NewestWheelId(Sqlite& sqlite) {
  return sqlite.QueryText("SELECT id FROM wheels ORDER BY number DESC LIMIT 1");
}

absl::Status VisitWheels(Sqlite& sqlite, absl::FunctionRef<void(const v1::Wheel&)> visit) {
  return sqlite.Query("SELECT wheel FROM wheels ORDER BY number", {}, [&](SqlRow& row) {
    v1::Wheel wheel;
    row.Message(&wheel);
    visit(wheel);
  });
}

absl::StatusOr<int64_t> NewestWheelNumber(Database& database) {
  return database.QueryInteger("SELECT max(number) FROM wheels");
}

SqlFilter RestrictToPackage(SqlFilter filter, const std::string& package) {
  return RestrictToValue(std::move(filter), "specs.package", package);
}

}  // namespace wheelfarm
