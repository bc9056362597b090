#include "coordinator/lab/lab.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <set>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {

LabMachine::LabMachine(v1::NamedMachine stored) : record(std::move(stored)) {
  v1::Machine profile = record.profile();
  profile.clear_name();
  profile_key = profile.SerializeAsString();
}

bool LabMachine::AnswersTo(const std::string& other) const {
  return name() == other || absl::c_linear_search(record.groups(), other);
}

bool LabMachine::IsCoveredBy(const v1::Order& order) const {
  const auto& names = order.request().machine_names();
  return names.empty() || absl::c_any_of(names, [&](const std::string& other) { return AnswersTo(other); });
}

absl::StatusOr<std::vector<const LabMachine*>> Lab::Find(const std::string& name) const {
  const std::string wanted = LowerAndTrim(name);
  if (const auto found = machines.find(wanted); found != machines.end()) return std::vector{&found->second};
  std::vector<const LabMachine*> members;
  for (const auto& [own_name, machine] : machines) {
    if (wanted.empty() || machine.AnswersTo(wanted)) members.push_back(&machine);
  }
  if (wanted.empty() || !members.empty()) return members;

  std::set<std::string> names;
  for (const auto& [own_name, machine] : machines) {
    names.insert(own_name);
    names.insert(machine.record.groups().begin(), machine.record.groups().end());
  }
  const std::string nearest = IsValidName(wanted) ? NearestSpelling(wanted, {names.begin(), names.end()}) : "";
  return absl::NotFoundError(absl::StrCat(
      "no machine or group is named ", Quoted(name), "; ", nearest.empty() ? "" : "did you mean " + nearest + "? ",
      "'wheelfarm machine list' lists them, and 'wheelfarm probe' writes a profile"));
}

bool Lab::HasName(const std::string& name) const {
  return absl::c_any_of(machines, [&](const auto& entry) { return entry.second.AnswersTo(name); });
}

absl::Status Lab::ExpandNames(v1::Request& request) const {
  std::set<std::string> names;
  std::set<absl::string_view> profiles;
  for (const std::string& name : request.machine_names()) {
    if (LowerAndTrim(name).empty()) return absl::InvalidArgumentError("a machine's name is empty; leave it out");
    if (!names.insert(LowerAndTrim(name)).second) continue;
    ASSIGN_OR_RETURN(const std::vector<const LabMachine*> members, Find(name));
    for (const LabMachine* machine : members) {
      if (profiles.insert(machine->profile_key).second) *request.add_machines() = machine->record.profile();
    }
  }
  constexpr std::size_t kMaxProfiles = 100;
  if (profiles.size() > kMaxProfiles) {
    return absl::InvalidArgumentError(absl::StrCat("those machines have ", profiles.size(),
                                                   " different profiles, over a request's limit of ", kMaxProfiles,
                                                   "; name a smaller group"));
  }
  request.clear_machine_names();
  return absl::OkStatus();
}

}  // namespace wheelfarm
