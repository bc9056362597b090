#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "coordinator/db/caller.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// What a submitter may build besides the catalog's releases. The policy does not bind an administrator. Every error is
// PERMISSION_DENIED.
struct SourcePolicy {
  absl::Status CheckMayBuild(const Caller& caller, const v1::Spec& spec) const;
  // Code means patches, trees, wheels, Bazel flags, and pip requirements, whose set-up code runs beside the source.
  absl::Status CheckMaySendCode(const Caller& caller) const;

  // Each is the URL of a repository or a file, and covers all that is under it. "*" covers every URL.
  std::vector<std::string> sources;
  // The names of the tokens that may send code, or "*" for all.
  std::vector<std::string> patchers;
};

}  // namespace wheelfarm
