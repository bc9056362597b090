// The worker's GPUs, and how a sandbox gets one.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "common/catalog/catalog.h"
#include "wheelfarm/v1/machine.pb.h"
#include "worker/sandbox/layout.h"

namespace wheelfarm {

// Where a sandbox has the driver's libraries.
inline constexpr const char* kDriverDirectory = "/wheelfarm/driver";

// As ProbeGpus, less those that CUDA_VISIBLE_DEVICES hides. Slurm sets that, and nvidia-smi ignores it. It is an error,
// and leaves no GPU, if its numbers could mean either of two.
absl::Status ProbeVisibleGpus(const Catalog& catalog, v1::Machine& machine);

// A GPU that no other job on this machine has, of this worker or another, for as long as this lives.
struct HeldGpu {
  v1::Gpu gpu;
  Fd hold;
};

// Waits until one of them is free.
absl::StatusOr<HeldGpu> HoldGpu(const std::vector<v1::Gpu>& gpus, const CancellationToken& stop);

// Adds the device files and the driver's libraries. NOT_FOUND if the machine has no libcuda but a toolkit's stub.
absl::Status ShowDriver(SandboxLayout& layout);

}  // namespace wheelfarm
