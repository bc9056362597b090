#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "common/recipe/plan.h"
#include "wheelfarm/v1/machine.pb.h"
#include "worker/sandbox/layout.h"
#include "worker/toolchain/definition.h"

namespace wheelfarm {

// A toolchain as it was found to be from inside a sandbox.
struct ProbedToolchain {
  v1::Toolchain description;
  // With the programs' paths and Bazel's version filled in.
  ResolvedToolchain site;
  // Steps call it by name, through a launcher.
  std::string bazel;
  // With all but the scratch and input directories filled in.
  SandboxLayout layout;
  // What the administrator should know, if anything.
  std::string warning;
};

// Looks for `parts`, or for all if there are none, in a sandbox that adds the toolchain to `base`. `scratch` is made
// and removed. INVALID_ARGUMENT if a part that the definition names does not work.
absl::StatusOr<ProbedToolchain> ProbeToolchain(const ToolchainDefinition& definition,
                                               const std::vector<std::string>& parts, const SandboxLayout& base,
                                               const fs::path& scratch, const CancellationToken& stop);

}  // namespace wheelfarm
