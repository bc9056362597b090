#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "coordinator/db/caller.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// What a submitter may have built besides the catalog's releases. They do not bind an administrator. An error is
// PERMISSION_DENIED.
struct SourcePolicy {
  absl::Status CheckMayBuild(const Caller& caller, const v1::Spec& spec) const;
  // Patches, trees, wheels, Bazel flags, and pip requirements, whose set-up code runs beside the source.
  absl::Status CheckMaySendCode(const Caller& caller) const;

  // A repository or a file, and all that is under it; or "*" for all.
  std::vector<std::string> sources;
  // The names of tokens, or "*" for all.
  std::vector<std::string> patchers;
};

}  // namespace wheelfarm
