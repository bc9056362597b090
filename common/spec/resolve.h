// From a request to a spec: the catalog fills in what was left out, and refuses what cannot work.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <string>

#include "common/spec/catalog.h"
#include "common/spec/request.h"
#include "common/wheel/wheel_file.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// All that a job is made from.
struct Order {
  v1::Spec spec;
  std::string spec_id;
  std::string variant;
  v1::Needs needs;
};

// Stores a source tree and returns the SHA-256 of its archive.
using TreeStorer = absl::FunctionRef<absl::StatusOr<std::string>(const fs::path&)>;

// INVALID_ARGUMENT: the request is incomplete or contradicts itself. FAILED_PRECONDITION: it cannot work; the
// message lists every conflict.
absl::StatusOr<Order> ResolveBuild(const ParsedRequest& request, const Catalog& catalog, TreeStorer store_tree);

// Uses the request's toolchain and ISA. FAILED_PRECONDITION: the farm does not keep such wheels.
absl::StatusOr<Order> ResolveImport(const WheelInfo& wheel, absl::string_view sha256, const ParsedRequest& request,
                                    const Catalog& catalog);

}  // namespace wheelfarm
