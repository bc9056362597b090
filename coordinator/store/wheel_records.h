// Published wheels in the database.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "coordinator/store/database.h"
#include "coordinator/store/listing.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

// Part of the transaction that ends the wheel's job.
absl::Status InsertWheel(Sqlite& sqlite, const v1::Wheel& wheel);

// By id or file name. NOT_FOUND if there is none.
absl::StatusOr<v1::Wheel> FindWheel(Database& database, const std::string& name);
absl::StatusOr<v1::Wheel> WheelOfJob(Database& database, int64_t job_id);

// Newest first.
absl::StatusOr<std::vector<v1::Wheel>> WheelsOfSpec(Database& database, const std::string& spec_id);
absl::StatusOr<std::vector<v1::Wheel>> WheelsOfVariant(Database& database, const std::string& variant);
absl::StatusOr<v1::ListWheelsResponse> ListWheels(Database& database, const SqlFilter& filter, const Page& page);

}  // namespace wheelfarm
