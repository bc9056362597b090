// Wheels in the database. A row is never deleted, so that no file name is used twice.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "coordinator/db/database.h"
#include "coordinator/db/listing.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

// Part of the transaction that ends the wheel's job.
absl::Status InsertWheel(Sqlite& sqlite, const v1::Wheel& wheel);

// Part of a transaction. Stores what `change` makes of the wheel, unless it returns an error.
absl::Status ChangeWheel(Sqlite& sqlite, const std::string& id, absl::FunctionRef<absl::Status(v1::Wheel&)> change);

// By id or file name. NOT_FOUND if there is none.
absl::StatusOr<v1::Wheel> FindWheel(Database& database, const std::string& name);
absl::StatusOr<v1::Wheel> WheelOfJob(Database& database, int64_t job_id);

// These give the newest first. The first two leave out what is unproven or removed.
absl::StatusOr<std::vector<v1::Wheel>> WheelsOfFamily(Database& database, const std::string& family_id);
absl::StatusOr<std::vector<v1::Wheel>> WheelsOfVariant(Database& database, const std::string& variant);
absl::StatusOr<std::vector<v1::Wheel>> WheelsAwaitingGpu(Database& database);
absl::StatusOr<v1::ListWheelsResponse> ListWheels(Database& database, const SqlFilter& filter, const Page& page);

// How many of a filter's published wheels one release has for one CUDA.
struct WheelCount {
  std::string package;
  std::string version;
  std::string cuda;
  int64_t wheels = 0;
};
absl::StatusOr<std::vector<WheelCount>> CountWheels(Database& database, const SqlFilter& filter);

// Narrows a filter to the wheels that are on an index.
SqlFilter OnlyOnIndex(SqlFilter filter, bool gpu_check_required);

// Empty if there is none.
absl::StatusOr<std::string> NewestWheelId(Sqlite& sqlite);

// Every one, without its spec.
absl::Status VisitWheels(Sqlite& sqlite, absl::FunctionRef<void(const v1::Wheel&)> visit);

}  // namespace wheelfarm
