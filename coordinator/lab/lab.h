// The lab's named machines and standing orders, as they are at one moment.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "wheelfarm/v1/wheelhouse.pb.h"

namespace wheelfarm {

struct LabMachine {
  explicit LabMachine(v1::NamedMachine stored);

  const std::string& name() const { return record.name(); }
  // Returns whether that is the machine's own name, or the name of one of its groups.
  bool AnswersTo(const std::string& other) const;
  bool IsCoveredBy(const v1::Order& order) const;

  v1::NamedMachine record;
  // Machines that have equal keys need the same wheels.
  std::string profile_key;
};

struct Lab {
  // Returns that machine, the members of that group, or for an empty name every machine. The name may be in any case.
  // Returns NOT_FOUND, with the nearest spelling, if there is no such name.
  absl::StatusOr<std::vector<const LabMachine*>> Find(const std::string& name) const;
  bool HasName(const std::string& name) const;

  // Replaces the request's `machine_names` with those machines' profiles. Equal profiles are added once.
  absl::Status ExpandNames(v1::Request& request) const;

  std::map<std::string, LabMachine> machines;
  std::map<std::string, v1::Order> orders;
};

}  // namespace wheelfarm
