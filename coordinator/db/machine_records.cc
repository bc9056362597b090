#include "coordinator/db/machine_records.h"

namespace wheelfarm {
namespace {

template <typename Message>
absl::StatusOr<std::map<std::string, Message>> ReadByName(Database& database, const std::string& sql) {
  std::map<std::string, Message> messages;
  RETURN_IF_ERROR(database.Query(sql, {}, [&](SqlRow& row) { row.Message(&messages[row.Text()]); }));
  return messages;
}

}  // namespace

absl::StatusOr<std::map<std::string, v1::NamedMachine>> ReadMachineRows(Database& database) {
  return ReadByName<v1::NamedMachine>(database, "SELECT name, machine FROM machines");
}

absl::StatusOr<std::map<std::string, v1::Order>> ReadOrderRows(Database& database) {
  return ReadByName<v1::Order>(database, "SELECT name, standing_order FROM orders");
}

absl::Status SaveMachineRow(Sqlite& sqlite, const v1::NamedMachine& machine) {
  return sqlite.Run("REPLACE INTO machines (name, machine) VALUES (?, ?)", {machine.name(), &machine});
}

absl::Status SaveOrderRow(Sqlite& sqlite, const v1::Order& order) {
  return sqlite.Run("REPLACE INTO orders (name, standing_order) VALUES (?, ?)", {order.name(), &order});
}

absl::Status DeleteMachineRow(Sqlite& sqlite, const std::string& name) {
  return sqlite.Run("DELETE FROM machines WHERE name = ?", {name});
}

absl::Status DeleteOrderRow(Sqlite& sqlite, const std::string& name) {
  return sqlite.Run("DELETE FROM orders WHERE name = ?", {name});
}

absl::StatusOr<std::vector<std::string>> OfferedWheelIds(Database& database, const std::string& name) {
  return database.QueryTexts("SELECT wheel_id FROM offers WHERE name = ?", {name});
}

absl::Status InsertOffer(Sqlite& sqlite, const std::string& name, const std::string& wheel_id) {
  return sqlite.Run("INSERT OR IGNORE INTO offers (name, wheel_id) VALUES (?, ?)", {name, wheel_id});
}

absl::Status DeleteOffers(Sqlite& sqlite, const std::string& name) {
  return sqlite.Run("DELETE FROM offers WHERE name = ?", {name});
}

absl::StatusOr<std::vector<std::string>> AllOfferedWheelIds(Sqlite& sqlite) {
  return sqlite.QueryTexts("SELECT DISTINCT wheel_id FROM offers");
}

}  // namespace wheelfarm
