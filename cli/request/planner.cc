#include "cli/request/planner.h"

#include <absl/algorithm/container.h>
#include <re2/re2.h>

#include <iostream>
#include <set>

#include "common/base/config_file.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/resolver/open_release.h"
#include "common/resolver/resolve.h"
#include "common/spec/tree_archive.h"

namespace wheelfarm {

Planner::Planner(const UserSettings& settings, std::vector<fs::path> extra_catalogs, const CancellationToken& stop)
    : settings_(settings), stop_(stop), extra_catalogs_(std::move(extra_catalogs)) {
  if (settings.coordinator && extra_catalogs_.empty()) client_ = FarmClient::Connect(*settings.coordinator, stop);
}

absl::StatusOr<v1::PlanResponse> Planner::Plan(const v1::Request& request) {
  if (client_ != nullptr) {
    absl::StatusOr<v1::PlanResponse> plan = client_->Plan(request);
    if (!absl::IsUnavailable(plan.status()) && !absl::IsDeadlineExceeded(plan.status())) return plan;
    std::cerr << "this is from the catalog on this machine, since no coordinator answers: "
              << PrintableLine(plan.status().message()) << '\n';
    client_.reset();
  }
  if (!catalog_) RETURN_IF_ERROR(LoadCatalog());
  ASSIGN_OR_RETURN(v1::Request complete, WithProfiles(request));
  if (!settings_.coordinator) complete = WithOwnPython(std::move(complete));
  const auto digest_tree = [&](const fs::path& tree) {
    if (!digest_by_tree_.contains(tree)) digest_by_tree_[tree] = DigestTree(tree);
    return digest_by_tree_[tree];
  };
  return PlanNewestRelease(complete, *catalog_, PlanDetail::kFull, [&](const v1::Request& each, PlanDetail detail) {
    absl::StatusOr<v1::PlanResponse> plan = ResolveRequest(each, *catalog_, digest_tree, detail);
    if (plan.ok()) AddSupplyWarnings(*catalog_, *plan);
    return plan;
  });
}

absl::StatusOr<v1::Request> Planner::WithProfiles(v1::Request request) {
  if (request.machine_names().empty()) return request;
  if (!settings_.coordinator && private_farm_ == nullptr) {
    ASSIGN_OR_RETURN(private_farm_, PrivateFarm::Open(settings_.home, stop_));
  }
  const Endpoint& endpoint = settings_.coordinator ? *settings_.coordinator : private_farm_->endpoint();
  RETURN_IF_ERROR(FetchNamedMachines(*FarmClient::Connect(endpoint, stop_), request));
  return request;
}

absl::Status FetchNamedMachines(FarmClient& client, v1::Request& request) {
  std::set<std::string> seen;
  for (const std::string& name : request.machine_names()) {
    v1::ListMachinesRequest listing;
    listing.set_name(name);
    ASSIGN_OR_RETURN(const v1::ListMachinesResponse listed, client.ListMachines(listing));
    for (const v1::NamedMachine& machine : listed.machines()) {
      v1::Machine nameless = machine.profile();
      nameless.clear_name();
      if (seen.insert(nameless.SerializeAsString()).second) *request.add_machines() = machine.profile();
    }
  }
  request.clear_machine_names();
  return absl::OkStatus();
}

v1::Request WithOwnPython(v1::Request request) {
  const auto names_python = [](const v1::Machine& machine) { return !machine.python().empty(); };
  if (!request.sample() || !request.python().empty() || !request.toolchain().empty() ||
      !request.machine_names().empty() || absl::c_any_of(request.machines(), names_python)) {
    return request;
  }
  // A worker can download a Python from 3.8 on. An older one, as on RHEL 8, must be able to build by itself.
  static constexpr const char* kPrintVersion = R"(
import os, sys, sysconfig
has_headers = os.path.exists(sysconfig.get_path("include") + "/Python.h")
if sys.version_info >= (3, 6 if has_headers else 8): print("%d.%d" % sys.version_info[:2]))";
  static const std::string kVersion = [] {
    const absl::StatusOr<ProcessOutput> python = RunAndCapture({"python3", "-ISc", kPrintVersion}, absl::Seconds(20));
    std::string version;
    if (python.ok()) RE2::PartialMatch(python->text, R"((?m)^(3\.\d+)$)", &version);
    return version;
  }();
  request.set_python(kVersion);
  return request;
}

absl::Status Planner::LoadCatalog() {
  std::vector<fs::path> files;
  if (const fs::path config = settings_.home / "coordinator.toml"; !settings_.coordinator && PathExists(config)) {
    ASSIGN_OR_RETURN(const ConfigFile file, ConfigFile::Load(config));
    files = file.Paths("catalogs");  // The coordinator checks the rest of that file when it starts.
  }
  files.insert(files.end(), extra_catalogs_.begin(), extra_catalogs_.end());
  ASSIGN_OR_RETURN(catalog_, Catalog::Load(files));
  return absl::OkStatus();
}

}  // namespace wheelfarm
