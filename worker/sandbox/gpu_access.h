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

// Where a sandbox sees the driver's libraries.
inline constexpr const char* kDriverDirectory = "/wheelfarm/driver";

// Works like ProbeGpus, but leaves out the GPUs that CUDA_VISIBLE_DEVICES hides. Slurm sets that variable, and
// nvidia-smi ignores it. If a number in it could mean either of two GPUs, this returns an error and leaves no GPU.
absl::Status ProbeVisibleGpus(const Catalog& catalog, v1::Machine& machine);

// A GPU that no other job on this machine can use, whichever worker runs it, for as long as this object lives.
struct LockedGpu {
  v1::Gpu gpu;
  Fd lock;
};

// Waits until one of `gpus` is free, and locks it.
absl::StatusOr<LockedGpu> LockGpu(const std::vector<v1::Gpu>& gpus, const CancellationToken& stop);

// Adds the device files and the driver's libraries. Returns NOT_FOUND if the only libcuda is a toolkit's stub.
absl::Status MountDriver(SandboxLayout& layout);

}  // namespace wheelfarm
