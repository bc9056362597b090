#include "coordinator/lab/lab_registry.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <set>

#include "common/base/text.h"
#include "common/machine/profile.h"
#include "common/request/request.h"
#include "coordinator/db/machine_records.h"
#include "coordinator/lab/columns.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxNamedMachines = 5000;
constexpr int kMaxGroupsOfMachine = 20;
constexpr std::size_t kMaxProfileBytes = 8 << 10;
constexpr std::size_t kMaxOrders = 100;

absl::StatusOr<std::string> CanonicalName(const std::string& typed) {
  std::string name = LowerAndTrim(typed);
  if (IsMachineName(name)) return name;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(typed),
                   " cannot be a name; use up to 64 letters, digits, dots and dashes, that --for does not already "
                   "read as a file or a system"));
}

// Keeps only what decides which wheels run there, in one spelling, so that like machines have equal profiles.
absl::StatusOr<v1::Machine> CanonicalProfile(const std::string& name, v1::Machine profile, const Catalog& catalog) {
  profile.set_name(name);
  profile.clear_notes();
  if (profile.ByteSizeLong() > kMaxProfileBytes)
    return absl::InvalidArgumentError("the profile is over the limit of 8 KiB; write one with 'wheelfarm probe'");
  v1::Request request;
  *request.add_machines() = profile;
  ASSIGN_OR_RETURN(const ParsedRequest parsed, ParseRequest(request, catalog));
  if (!parsed.targets.foreign_name.empty())
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is not Linux on x86-64, so no wheel of the farm's runs there"));
  if (profile.cpu_features().empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the profile of ", name,
                     " does not tell its CPU, so its index could offer wheels that crash; "
                     "add the output of lscpu, or use 'wheelfarm probe'"));
  }
  profile.mutable_cpu_features()->Assign(parsed.targets.isa.begin(), parsed.targets.isa.end());
  if (profile.cpu_features().empty()) profile.add_cpu_features("none");
  profile.set_python(VersionPrefix(profile.python(), 2));
  profile.clear_cores();
  profile.clear_memory_mb();
  profile.clear_free_disk_mb();
  for (v1::Gpu& gpu : *profile.mutable_gpus()) {
    gpu.clear_id();
    gpu.clear_memory_mb();
  }
  return profile;
}

absl::StatusOr<v1::NamedMachine> CanonicalMachine(const v1::NamedMachine& typed, const Catalog& catalog) {
  v1::NamedMachine machine;
  ASSIGN_OR_RETURN(*machine.mutable_name(), CanonicalName(typed.name()));
  if (typed.groups_size() > kMaxGroupsOfMachine)
    return absl::InvalidArgumentError(
        absl::StrCat("a machine is in at most ", kMaxGroupsOfMachine, " groups; give fewer"));
  for (const std::string& each : typed.groups()) {
    ASSIGN_OR_RETURN(const std::string group, CanonicalName(each));
    if (!absl::c_linear_search(machine.groups(), group)) machine.add_groups(group);
  }
  ASSIGN_OR_RETURN(*machine.mutable_profile(), CanonicalProfile(machine.name(), typed.profile(), catalog));
  *machine.mutable_update_time() = ToTimestamp(absl::Now());
  return machine;
}

// `lab` already has the machine.
absl::Status CheckNamesDiffer(const Lab& lab, const v1::NamedMachine& machine) {
  const auto clash = [](const std::string& name) {
    return absl::InvalidArgumentError(name + " cannot be both a machine and a group; choose another name for one");
  };
  for (const std::string& group : machine.groups()) {
    if (lab.machines.contains(group)) return clash(group);
  }
  const auto is_member = [&](const auto& entry) {
    return absl::c_linear_search(entry.second.record.groups(), machine.name());
  };
  return absl::c_any_of(lab.machines, is_member) ? clash(machine.name()) : absl::OkStatus();
}

// An index ends with its machine, or with the last member of its group.
absl::Status DeleteEndedOffers(Sqlite& sqlite, const v1::NamedMachine& before, const Lab& after) {
  std::vector<std::string> names(before.groups().begin(), before.groups().end());
  names.push_back(before.name());
  for (const std::string& name : names) {
    if (!after.HasName(name)) RETURN_IF_ERROR(DeleteOffers(sqlite, name));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<LabRegistry>> LabRegistry::Open(Database& database, const Catalog& catalog,
                                                               Address address) {
  Lab lab;
  ASSIGN_OR_RETURN(const auto machines, ReadMachineRows(database));
  for (const auto& [name, machine] : machines) lab.machines.emplace(name, LabMachine(machine));
  ASSIGN_OR_RETURN(lab.orders, ReadOrderRows(database));
  return std::unique_ptr<LabRegistry>(new LabRegistry(database, catalog, std::move(address), std::move(lab)));
}

std::shared_ptr<const Lab> LabRegistry::Get() const {
  const MutexLock lock(mutex_);
  return lab_;
}

absl::StatusOr<v1::NamedMachine> LabRegistry::AddMachine(const Caller& caller, const v1::NamedMachine& machine) {
  ASSIGN_OR_RETURN(const v1::NamedMachine added, CanonicalMachine(machine, catalog_));
  const MutexLock lock(change_mutex_);
  Lab lab = *Get();
  const auto earlier = lab.machines.find(added.name());
  const v1::NamedMachine before = earlier == lab.machines.end() ? added : earlier->second.record;
  lab.machines.insert_or_assign(added.name(), LabMachine(added));
  RETURN_IF_ERROR(CheckNamesDiffer(lab, added));
  if (lab.machines.size() > kMaxNamedMachines) {
    return absl::FailedPreconditionError(
        absl::StrCat("the farm is at its limit of ", kMaxNamedMachines, " machines; like machines can share one name"));
  }
  RETURN_IF_ERROR(Commit(lab, {caller, "add machine", added.name()}, [&](Sqlite& sqlite) {
    RETURN_IF_ERROR(DeleteEndedOffers(sqlite, before, lab));
    return SaveMachineRow(sqlite, added);
  }));
  return WithLinks(added);
}

absl::StatusOr<v1::NamedMachine> LabRegistry::RemoveMachine(const Caller& caller, const v1::RemoveRequest& request) {
  const std::string name = LowerAndTrim(request.name());
  if (name.empty()) return absl::InvalidArgumentError("the name is empty; give the machine to remove");
  const MutexLock lock(change_mutex_);
  Lab lab = *Get();
  RETURN_IF_ERROR(lab.Find(name).status());
  if (!lab.machines.contains(name))
    return absl::InvalidArgumentError(name + " is a group; remove its machines, or add them again without that group");
  const v1::NamedMachine removed = lab.machines.extract(name).mapped().record;
  RETURN_IF_ERROR(Commit(lab, {caller, "remove machine", name}, [&](Sqlite& sqlite) {
    RETURN_IF_ERROR(DeleteEndedOffers(sqlite, removed, lab));
    return DeleteMachineRow(sqlite, name);
  }));
  return removed;
}

absl::StatusOr<v1::ListMachinesResponse> LabRegistry::ListMachines(const v1::ListMachinesRequest& request) const {
  const std::shared_ptr<const Lab> lab = Get();
  ASSIGN_OR_RETURN(const std::vector<const LabMachine*> machines, lab->Find(request.name()));
  v1::ListMachinesResponse response;
  for (const LabMachine* machine : machines) *response.add_machines() = WithLinks(machine->record);
  return response;
}

absl::StatusOr<v1::Order> LabRegistry::AddOrder(const Caller& caller, v1::Order order) {
  ASSIGN_OR_RETURN(*order.mutable_name(), CanonicalName(order.name()));
  ASSIGN_OR_RETURN(const std::vector<Column> own, ColumnsOfOrder(order, catalog_));
  if (!own.empty()) order.mutable_request()->set_python(own.front().request.python());
  *order.mutable_update_time() = ToTimestamp(absl::Now());
  const MutexLock lock(change_mutex_);
  Lab lab = *Get();
  for (std::string& name : *order.mutable_request()->mutable_machine_names()) {
    ASSIGN_OR_RETURN(name, CanonicalName(name));
    RETURN_IF_ERROR(lab.Find(name).status());
  }
  lab.orders[order.name()] = order;
  absl::Status of_other_orders;
  if (lab.orders.size() > kMaxOrders || OrderedColumns(lab, catalog_, of_other_orders).size() > kMaxColumns) {
    return absl::FailedPreconditionError(absl::StrCat("the farm would be over its limit of ", kMaxOrders,
                                                      " orders, or of ", kMaxColumns,
                                                      " different releases in them; remove some"));
  }
  RETURN_IF_ERROR(Commit(std::move(lab), {caller, "add order", order.name()},
                         [&](Sqlite& sqlite) { return SaveOrderRow(sqlite, order); }));
  return order;
}

absl::StatusOr<v1::Order> LabRegistry::RemoveOrder(const Caller& caller, const v1::RemoveRequest& request) {
  const std::string name = LowerAndTrim(request.name());
  const MutexLock lock(change_mutex_);
  Lab lab = *Get();
  const auto removed = lab.orders.extract(name);
  if (removed.empty())
    return absl::NotFoundError("no order is named " + Quoted(request.name()) + "; 'wheelfarm order list' lists them");
  RETURN_IF_ERROR(Commit(std::move(lab), {caller, "remove order", name},
                         [&](Sqlite& sqlite) { return DeleteOrderRow(sqlite, name); }));
  return removed.mapped();
}

v1::ListOrdersResponse LabRegistry::ListOrders() const {
  const std::shared_ptr<const Lab> lab = Get();
  v1::ListOrdersResponse response;
  for (const auto& [name, order] : lab->orders) *response.add_orders() = order;
  return response;
}

std::string LabRegistry::IndexUrl(const std::string& name) const {
  return absl::StrCat(address_.public_url, "/machines/", name, "/simple/");
}

std::string LabRegistry::PipCommand(const std::string& name) const {
  std::vector<std::string> words = {"pip", "install", "--index-url", IndexUrl(name)};
  absl::c_copy(address_.pip_arguments, std::back_inserter(words));
  words.emplace_back(kDefaultProject);
  return ShellCommand(words);
}

v1::NamedMachine LabRegistry::WithLinks(v1::NamedMachine machine) const {
  machine.set_index_url(IndexUrl(machine.name()));
  machine.set_pip_command(PipCommand(machine.name()));
  return machine;
}

absl::Status LabRegistry::Commit(Lab changed, const AuditEvent& event, absl::FunctionRef<absl::Status(Sqlite&)> write) {
  RETURN_IF_ERROR(database_.Write([&](Sqlite& sqlite) {
    RETURN_IF_ERROR(write(sqlite));
    return AppendAuditEvent(sqlite, event, absl::Now());
  }));
  auto next = std::make_shared<const Lab>(std::move(changed));
  const MutexLock lock(mutex_);
  lab_.swap(next);
  return absl::OkStatus();
}

}  // namespace wheelfarm
