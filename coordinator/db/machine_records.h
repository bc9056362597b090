// Named machines, standing orders, and the wheels that the machines' indexes have offered.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "coordinator/db/database.h"
#include "wheelfarm/v1/wheelhouse.pb.h"

namespace wheelfarm {

// These return every row, by name.
absl::StatusOr<std::map<std::string, v1::NamedMachine>> ReadMachineRows(Database& database);
absl::StatusOr<std::map<std::string, v1::Order>> ReadOrderRows(Database& database);

// These add or replace a row.
absl::Status SaveMachineRow(Sqlite& sqlite, const v1::NamedMachine& machine);
absl::Status SaveOrderRow(Sqlite& sqlite, const v1::Order& order);

absl::Status DeleteMachineRow(Sqlite& sqlite, const std::string& name);
absl::Status DeleteOrderRow(Sqlite& sqlite, const std::string& name);

// In these three, `name` is that of a machine or a group.
absl::StatusOr<std::vector<std::string>> OfferedWheelIds(Database& database, const std::string& name);
absl::Status InsertOffer(Sqlite& sqlite, const std::string& name, const std::string& wheel_id);
absl::Status DeleteOffers(Sqlite& sqlite, const std::string& name);

// Returns the ids of the wheels that any index has offered.
absl::StatusOr<std::vector<std::string>> AllOfferedWheelIds(Sqlite& sqlite);

}  // namespace wheelfarm
