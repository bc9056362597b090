#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <memory>

#include "cli/client/farm_client.h"
#include "cli/client/user_settings.h"
#include "cli/private_farm/private_farm.h"
#include "common/catalog/catalog.h"

namespace wheelfarm {

// Resolves requests with the catalog that would build them. That is the coordinator's if one is set and answers.
// Otherwise it is this machine's catalog, with the private farm's additions. It starts the private farm only for a
// request that names one of that farm's machines.
class Planner {
 public:
  // If there are `extra_catalogs`, they are read after this machine's catalog, and no coordinator is asked.
  // `settings` and `stop` must outlive the planner.
  Planner(const UserSettings& settings, std::vector<fs::path> extra_catalogs, const CancellationToken& stop);

  absl::StatusOr<v1::PlanResponse> Plan(const v1::Request& request);

 private:
  absl::Status LoadCatalog();
  absl::StatusOr<v1::Request> WithProfiles(v1::Request request);

  const UserSettings& settings_;
  const CancellationToken& stop_;
  std::vector<fs::path> extra_catalogs_;
  std::unique_ptr<PrivateFarm> private_farm_;
  std::unique_ptr<FarmClient> client_;
  std::optional<Catalog> catalog_;
  std::map<fs::path, absl::StatusOr<std::string>> digest_by_tree_;
};

// Replaces the request's `machine_names` with those machines' profiles, for work that the farm does not do itself.
absl::Status FetchNamedMachines(FarmClient& client, v1::Request& request);

// For the private farm. Gives a request for the sample the version of the `python3` on PATH, unless the request says
// which Python it wants, so that this machine can install the wheel.
v1::Request WithOwnPython(v1::Request request);

}  // namespace wheelfarm
