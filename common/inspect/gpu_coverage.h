// Whether GPU code serves a GPU. These are pure functions.
#pragma once

#include <string>
#include <vector>

#include "common/catalog/capability.h"
#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

using GpuCodes = google::protobuf::RepeatedPtrField<v1::GpuCode>;

// Of the containers that every GPU needs. Those without kernels are left out, and so are those for special GPUs alone
// (sm_90a), which a library chooses at run time.
struct GpuCoverage {
  GpuCoverage(const GpuCodes& codes, Capability gpu);

  // One container in twenty may lack code, since a library that was linked in can have targets of its own.
  v1::Fitness::GpuUse Use() const;

  int64_t containers = 0;
  int64_t without_machine_code = 0;
  // Without PTX either.
  int64_t without_any = 0;
};

// Whether any container has machine code or PTX that the GPU can run.
bool HasAnyCodeFor(const GpuCodes& codes, Capability gpu);

// Those that any container has: machine code first, each ascending.
std::vector<std::string> AllTargets(const GpuCodes& codes);

// As in Spec.caps: the capabilities that it has machine code for, with PTX where it has that too.
std::vector<std::string> CapabilitiesOf(const GpuCodes& codes);

}  // namespace wheelfarm
