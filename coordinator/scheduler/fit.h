// Whether a worker's CPU, memory, disk and toolchains can build a job. GPUs play no part in that.
#pragma once

#include <string>

#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// One of the two is set.
struct Fit {
  // The first of the worker's toolchains that suits the job.
  const v1::Toolchain* toolchain = nullptr;
  // All that is in the way, such as "the CPU lacks avx512f".
  std::string obstacle;
};

Fit FitOf(const v1::Job& job, const v1::Worker& worker);

}  // namespace wheelfarm
