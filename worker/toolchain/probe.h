#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "common/recipe/plan.h"
#include "wheelfarm/v1/machine.pb.h"
#include "worker/config/toolchain_definition.h"
#include "worker/sandbox/layout.h"

namespace wheelfarm {

// A toolchain as a sandbox found it to be.
struct ProbedToolchain {
  v1::Toolchain description;
  // This has the programs' paths and Bazel's version.
  ResolvedToolchain resolved;
  // The path of Bazel. Steps call it by name, through a launcher.
  std::string bazel;
  // This is complete except for the scratch and input directories.
  SandboxLayout layout;
  // Something that the administrator should know, or empty.
  std::string warning;
};

// Looks for `parts`, or for every part if `parts` is empty, in a sandbox that adds the toolchain to `base`. It creates
// and removes `scratch`. Returns INVALID_ARGUMENT if a part that the definition names does not work.
absl::StatusOr<ProbedToolchain> ProbeToolchain(const ToolchainDefinition& definition,
                                               const std::vector<std::string>& parts, const SandboxLayout& base,
                                               const fs::path& scratch, const CancellationToken& stop);

}  // namespace wheelfarm
