// An attempt's toolchain, put together from what its assignment says.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "worker/attempt_context.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

struct AssembledToolchain : ProbedToolchain {
  std::vector<Shelf::Item> layers;
};

// The source is among its layers, if that comes from git. An error unless it has all that the spec wants.
absl::StatusOr<AssembledToolchain> AssembleToolchain(const AttemptContext& context);

// Covers the contents of the programs and headers that the spec uses, and the spec's toolchain patches.
absl::StatusOr<std::string> Fingerprint(const AttemptContext& context, const ProbedToolchain& toolchain);

}  // namespace wheelfarm
