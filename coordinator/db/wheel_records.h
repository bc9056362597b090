// Wheels in the database. A row is never deleted, so that no file name is used twice.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "coordinator/db/database.h"
#include "coordinator/db/listing.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

// Call this in the transaction that ends the wheel's job.
absl::Status InsertWheel(Sqlite& sqlite, const v1::Wheel& wheel);

// Applies `change` to the stored wheel, and stores the result unless `change` fails. Fails with NOT_FOUND if no wheel
// has that id.
absl::Status UpdateWheel(Sqlite& sqlite, const std::string& id, absl::FunctionRef<absl::Status(v1::Wheel&)> change);

// These fail with NOT_FOUND if there is no such wheel. `name` is an id or a file name.
absl::StatusOr<v1::Wheel> FindWheel(Database& database, const std::string& name);
absl::StatusOr<v1::Wheel> WheelOfJob(Database& database, int64_t job_id);

absl::StatusOr<bool> WheelExists(Database& database, const std::string& id);

// These return published and yanked wheels, the newest first.
absl::StatusOr<std::vector<v1::Wheel>> WheelsOfFamily(Database& database, const std::string& family_id);
absl::StatusOr<std::vector<v1::Wheel>> WheelsOfVariant(Database& database, const std::string& variant);
absl::StatusOr<std::vector<v1::Wheel>> AllWheelsOnIndex(Database& database);

// Returns a number that grows whenever a wheel is added, changes its state or gets its GPU check.
absl::StatusOr<int64_t> WheelRevision(Database& database);

// Returns the published wheels that still lack a GPU check, the newest first.
absl::StatusOr<std::vector<v1::Wheel>> WheelsAwaitingGpu(Database& database);

// Returns a page of the wheels that pass the filter, the newest first.
absl::StatusOr<v1::ListWheelsResponse> ListWheels(Database& database, const SqlFilter& filter, const PageRequest& page);

// How many wheels one release has for one version of CUDA.
struct WheelCount {
  std::string package;
  std::string version;
  std::string cuda;
  int64_t wheels = 0;
};

// Counts the published wheels that pass the filter.
absl::StatusOr<std::vector<WheelCount>> CountWheels(Database& database, const SqlFilter& filter);

// Narrows a filter to the wheels that a pip index lists.
SqlFilter RestrictToPipIndex(SqlFilter filter, bool gpu_check_required);

// Returns an empty string if there are no wheels.
absl::StatusOr<std::string> NewestWheelId(Sqlite& sqlite);

// Visits every wheel, the oldest first. The wheels lack their specs.
absl::Status VisitWheels(Sqlite& sqlite, absl::FunctionRef<void(const v1::Wheel&)> visit);

// Returns a number that grows whenever a wheel is added.
absl::StatusOr<int64_t> NewestWheelNumber(Database& database);

// Narrows a filter to one package, unless `package` is empty.
SqlFilter RestrictToPackage(SqlFilter filter, const std::string& package);

}  // namespace wheelfarm
