#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "common/catalog/catalog.h"
#include "common/request/request.h"
#include "common/wheel/wheel_file.h"
#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

// Everything that is needed to create a job.
struct JobTemplate {
  // Makes the template of a build. The spec's refs must be pinned.
  static JobTemplate For(v1::Spec spec, v1::Needs needs, const Catalog& catalog);

  // Makes the template of an import. It uses the request's toolchain, and the request's CPU features if it has any.
  // Everything else comes from what inspection `found`.
  static absl::StatusOr<JobTemplate> ForImport(const WheelInfo& wheel, const v1::Requirements& found,
                                               absl::string_view sha256, const ParsedRequest& request,
                                               const Catalog& catalog);

  // Sets `request` and `requested_ptx`.
  void SetRequest(const v1::Request& original, const Catalog& catalog);

  v1::Spec spec;
  std::string spec_id;
  std::string variant;
  v1::Needs needs;
  std::optional<v1::Request> request;
  bool preflight = false;
  // The capabilities whose PTX the user asked for, as opposed to PTX that the farm added.
  std::vector<int> requested_ptx;
};

// Returns FAILED_PRECONDITION if the farm does not store such wheels.
absl::Status CheckImportable(const WheelInfo& wheel, const Catalog& catalog);

// Reduces a build's needs to those of verifying its wheel.
v1::Needs NeedsForChecks(v1::Needs needs, const v1::KeptWheel& wheel);

}  // namespace wheelfarm
