#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "common/catalog/catalog.h"
#include "common/request/request.h"
#include "common/wheel/wheel_file.h"
#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

// All that a job is made from.
struct JobTemplate {
  // The spec's refs must be pinned.
  static JobTemplate For(v1::Spec spec, v1::Needs needs, const Catalog& catalog);

  // Uses the request's toolchain, and its ISA if it has one. The rest is what inspection `found`.
  static absl::StatusOr<JobTemplate> ForImport(const WheelInfo& wheel, const v1::Requirements& found,
                                               absl::string_view sha256, const ParsedRequest& request,
                                               const Catalog& catalog);

  // Sets `request` and `ptx_asked`.
  void SetRequest(const v1::Request& typed, const Catalog& catalog);

  v1::Spec spec;
  std::string spec_id;
  std::string variant;
  v1::Needs needs;
  std::optional<v1::Request> request;
  bool preflight = false;
  // The capabilities whose PTX was asked for, rather than added by the farm.
  std::vector<int> ptx_asked;
};

// FAILED_PRECONDITION if the farm does not keep such wheels.
absl::Status CheckImportable(const WheelInfo& wheel, const Catalog& catalog);

// What is left of a build's needs once there is a wheel to check.
v1::Needs NeedsForChecks(v1::Needs needs, const v1::KeptWheel& wheel);

}  // namespace wheelfarm
