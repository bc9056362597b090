// From a request to its verdict: the catalog fills in what was left out, and refuses what cannot work.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <string>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/plan.pb.h"

namespace wheelfarm {

inline constexpr const char* kAccept = "accept";
inline constexpr const char* kWarn = "warn";
inline constexpr const char* kRefuse = "refuse";

inline constexpr int kMaxCells = 1000;

// Returns the SHA-256 of the archive of a tree that the catalog names.
using TreeDigester = absl::FunctionRef<absl::StatusOr<std::string>(const fs::path&)>;

enum class PlanDetail {
  kFull,
  // Without the commands, the spec's id and its label.
  kForJobTemplate,
  // Without the nearest request either.
  kVerdict,
};

// INVALID_ARGUMENT: the request is unreadable, incomplete or contradicts itself. A refusal is no error.
absl::StatusOr<v1::PlanResponse> ResolveRequest(const v1::Request& request, const Catalog& catalog,
                                                TreeDigester digest_tree, PlanDetail detail = PlanDetail::kFull);

// For a plan that no worker could be asked about: warns of each part of its toolchain that a farm cannot get by itself.
void WarnOfPartsToSupply(const Catalog& catalog, v1::PlanResponse& plan);

// OK unless the plan is refused; then FAILED_PRECONDITION, with the conflicts and the nearest request in one line.
absl::Status CheckNotRefused(const v1::PlanResponse& plan);

// A plan as one row of a batch.
v1::Batch::Cell CellFor(const std::string& title, const v1::PlanResponse& plan);

}  // namespace wheelfarm
