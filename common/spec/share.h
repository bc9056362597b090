// Works out what a spec can use of a worker.
#pragma once

#include <algorithm>

#include "wheelfarm/v1/machine.pb.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// Returns how many compiles fit in a share's cores and memory. Needs.memory_mb covers Bazel itself and one compile.
inline int CompilesWithin(const v1::Share& share, const v1::Needs& needs) {
  const int64_t by_memory =
      1 + (share.memory_mb() - needs.memory_mb()) / std::max<int64_t>(1, needs.memory_per_compile_mb());
  return static_cast<int>(std::clamp<int64_t>(by_memory, 1, std::max(1, share.cores())));
}

}  // namespace wheelfarm
