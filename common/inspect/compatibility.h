// Decides whether a wheel will run on a machine.
#pragma once

#include <absl/status/statusor.h>

#include "common/request/request.h"
#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

// Checks wheels against one machine's profile. Whatever the profile omits does not count against a wheel. The catalog
// must outlive the checker.
class CompatibilityChecker {
 public:
  // Returns INVALID_ARGUMENT if the profile is malformed.
  static absl::StatusOr<CompatibilityChecker> For(const v1::Machine& machine, const Catalog& catalog);

  v1::Fitness Check(const v1::Requirements& wheel) const;
  bool has_gpus() const { return !targets_.caps.empty(); }

 private:
  CompatibilityChecker(v1::Machine machine, TargetMachines targets, const Catalog& catalog)
      : machine_(std::move(machine)), targets_(std::move(targets)), catalog_(catalog) {}

  void CheckSystem(const v1::Requirements& wheel, v1::Fitness& fitness) const;
  void CheckGpus(const v1::Requirements& wheel, v1::Fitness& fitness) const;
  void CheckCudnn(const v1::Requirements& wheel, Capability gpu, v1::Fitness& fitness) const;
  void CheckDriver(const v1::Requirements& wheel, v1::Fitness& fitness) const;

  v1::Machine machine_;
  TargetMachines targets_;
  const Catalog& catalog_;
};

// Checks a wheel against several machines. With more than one, each reason and note names its machine. The use of
// the GPU is the worst among the machines that have one.
v1::Fitness CheckOnEach(const std::vector<CompatibilityChecker>& machines, const v1::Requirements& wheel);

}  // namespace wheelfarm
