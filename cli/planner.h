#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <memory>

#include "cli/farm_client.h"
#include "cli/user_settings.h"
#include "common/catalog/catalog.h"

namespace wheelfarm {

// Plans with the catalog that would build: the coordinator's if one is set and answers, and otherwise the one here,
// with the private farm's additions. It starts no farm.
class Planner {
 public:
  // Any `catalogs` are read after the one here, and no coordinator is asked.
  Planner(const UserSettings& settings, std::vector<fs::path> catalogs, const CancellationToken& stop);

  absl::StatusOr<v1::PlanResponse> Plan(const v1::Request& request);

 private:
  absl::Status LoadCatalog();

  const UserSettings& settings_;
  std::vector<fs::path> extra_catalogs_;
  std::unique_ptr<FarmClient> client_;
  std::optional<Catalog> catalog_;
  std::map<fs::path, absl::StatusOr<std::string>> digest_by_tree_;
};

}  // namespace wheelfarm
