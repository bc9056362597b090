// Decides whether a wheel's GPU code runs on a GPU. These are pure functions.
#pragma once

#include <string>
#include <vector>

#include "common/catalog/capability.h"
#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

using GpuCodes = google::protobuf::RepeatedPtrField<v1::GpuCode>;

// Counts the containers that every GPU needs, and those that lack code for one GPU. It ignores containers without
// kernels, and those that are only for special GPUs (sm_90a), which a library chooses at run time.
struct GpuCoverage {
  GpuCoverage(const GpuCodes& codes, Capability gpu);

  // One container in twenty may lack code, since a library that was linked in can have targets of its own.
  v1::Fitness::GpuUse Use() const;

  int64_t containers = 0;
  int64_t without_machine_code = 0;
  // These have neither machine code nor PTX for the GPU.
  int64_t without_any = 0;
};

// Returns whether any container has machine code or PTX that the GPU can run.
bool HasAnyCodeFor(const GpuCodes& codes, Capability gpu);

// Returns the targets of all the containers: first machine code and then PTX, each in ascending order.
std::vector<std::string> AllTargets(const GpuCodes& codes);

// Returns the capabilities that have machine code, spelt as in Spec.caps, so with PTX where there is PTX too.
std::vector<std::string> CapabilitiesOf(const GpuCodes& codes);

}  // namespace wheelfarm
