#include "coordinator/store/wheel_records.h"

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

absl::StatusOr<std::vector<v1::Wheel>> Select(Database& database, const std::string& condition, const SqlValue& value) {
  std::vector<v1::Wheel> wheels;
  const auto read = [&](SqlRow& row) {
    v1::Wheel& wheel = wheels.emplace_back();
    wheel.set_id(row.Text());
    wheel.set_job_id(row.Integer());
    wheel.set_spec_id(row.Text());
    wheel.set_filename(row.Text());
    wheel.set_version(row.Text());
    wheel.mutable_file()->set_sha256(row.Text());
    wheel.mutable_file()->set_size_bytes(row.Integer());
    wheel.set_requires_python(row.Text());
    wheel.set_has_dependencies(row.Integer() != 0);
    row.Message(wheel.mutable_report());
    *wheel.mutable_create_time() = TimeFromSql(row.Integer());
    row.Message(wheel.mutable_spec());
    wheel.set_variant(row.Text());
  };
  RETURN_IF_ERROR(database.Query(
      "SELECT wheels.id, job_id, spec_id, filename, wheels.version, sha256, size_bytes, requires_python, "
      "has_dependencies, report, create_us, spec, variant FROM wheels JOIN specs ON specs.id = spec_id WHERE " +
          condition + " ORDER BY number DESC",
      {value}, read));
  return wheels;
}

absl::StatusOr<v1::Wheel> SelectOne(Database& database, const std::string& condition, const SqlValue& value,
                                    const std::string& if_missing) {
  ASSIGN_OR_RETURN(std::vector<v1::Wheel> wheels, Select(database, condition, value));
  if (wheels.empty()) return absl::NotFoundError(if_missing + "; 'wheelfarm wheels' lists them");
  return std::move(wheels.front());
}

}  // namespace

absl::Status InsertWheel(Sqlite& sqlite, const v1::Wheel& wheel) {
  return sqlite.Run(
      "INSERT INTO wheels (id, job_id, spec_id, filename, version, sha256, size_bytes, requires_python, "
      "has_dependencies, report, create_us) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {wheel.id(), wheel.job_id(), wheel.spec_id(), wheel.filename(), wheel.version(), wheel.file().sha256(),
       wheel.file().size_bytes(), wheel.requires_python(), static_cast<int64_t>(wheel.has_dependencies()),
       &wheel.report(), SqlTime(wheel.create_time())});
}

absl::StatusOr<v1::Wheel> FindWheel(Database& database, const std::string& name) {
  return SelectOne(database, "wheels.id = ?1 OR filename = ?1", name,
                   "no wheel has the id or file name " + Quoted(name));
}

absl::StatusOr<v1::Wheel> WheelOfJob(Database& database, int64_t job_id) {
  return SelectOne(database, "job_id = ?", job_id, "that job has no wheel");
}

absl::StatusOr<std::vector<v1::Wheel>> WheelsOfSpec(Database& database, const std::string& spec_id) {
  return Select(database, "spec_id = ?", spec_id);
}

absl::StatusOr<std::vector<v1::Wheel>> WheelsOfVariant(Database& database, const std::string& variant) {
  return Select(database, "variant = ?", variant);
}

absl::StatusOr<v1::ListWheelsResponse> ListWheels(Database& database, const SqlFilter& filter, const Page& page) {
  ASSIGN_OR_RETURN(
      const PageOfNumbers found,
      ListPage(database, "SELECT number FROM wheels JOIN specs ON specs.id = spec_id", "number", filter, page));
  v1::ListWheelsResponse response;
  for (const int64_t number : found.numbers) {
    ASSIGN_OR_RETURN(*response.add_wheels(), SelectOne(database, "number = ?", number, "a wheel has gone"));
  }
  response.set_next_page_token(found.next_token);
  return response;
}

}  // namespace wheelfarm
