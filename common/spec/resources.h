// Works out what a spec can use of a worker.
#pragma once

#include <absl/algorithm/container.h>

#include <algorithm>
#include <vector>

#include "common/catalog/capability.h"
#include "wheelfarm/v1/machine.pb.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// Returns how many compiles fit in a share's cores and memory. Needs.memory_mb covers Bazel itself and one compile.
inline int MaxParallelCompiles(const v1::Share& share, const v1::Needs& needs) {
  const int64_t by_memory =
      1 + (share.memory_mb() - needs.memory_mb()) / std::max<int64_t>(1, needs.memory_per_compile_mb());
  return static_cast<int>(std::clamp<int64_t>(by_memory, 1, std::max(1, share.cores())));
}

// Returns whether the GPU runs the machine code of a capability, which is named as in Spec.caps.
inline bool RunsMachineCode(const v1::Gpu& gpu, const std::string& name) {
  const std::optional<Capability> code = Capability::Parse(name);
  const std::optional<Capability> capability = Capability::Parse(gpu.capability());
  return code && capability && code->RunsOn(*capability);
}

// Returns the machine's GPUs that can run the spec's wheel without compiling PTX.
inline std::vector<v1::Gpu> MatchingGpus(const v1::Spec& spec, const v1::Machine& machine) {
  std::vector<v1::Gpu> gpus;
  absl::c_copy_if(machine.gpus(), std::back_inserter(gpus), [&](const v1::Gpu& gpu) {
    return absl::c_any_of(spec.caps(), [&](const std::string& name) { return RunsMachineCode(gpu, name); });
  });
  return gpus;
}

}  // namespace wheelfarm
