#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "common/spec/catalog.h"
#include "common/spec/typed/request.h"
#include "common/wheel/wheel_file.h"

namespace wheelfarm {

// All that a job is made from.
struct Order {
  // The spec's refs must be pinned.
  static Order For(v1::Spec spec, v1::Needs needs, const Catalog& catalog);

  // Uses the request's toolchain and ISA. FAILED_PRECONDITION: the farm does not keep such wheels.
  static absl::StatusOr<Order> ForImport(const WheelInfo& wheel, absl::string_view sha256, const ParsedRequest& request,
                                         const Catalog& catalog);

  v1::Spec spec;
  std::string spec_id;
  std::string variant;
  v1::Needs needs;
  std::optional<v1::Request> request;
  bool preflight = false;
};

}  // namespace wheelfarm
