// Resolves a request into a plan. The catalog fills in what the request left out, and refuses what cannot work.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/plan.pb.h"
#include "wheelfarm/v1/toolchain.pb.h"

namespace wheelfarm {

inline constexpr const char* kAccept = "accept";
inline constexpr const char* kWarn = "warn";
inline constexpr const char* kRefuse = "refuse";

inline constexpr int kMaxCells = 1000;

// Returns the SHA-256 of the archive of a tree that the catalog names.
using TreeDigester = absl::FunctionRef<absl::StatusOr<std::string>(const fs::path&)>;

enum class PlanDetail {
  kFull,
  // The plan omits the commands, the spec's id and its label.
  kForJobTemplate,
  // The plan also omits the nearest  request.
  kVerdict,
};

// Returns INVALID_ARGUMENT if the request is malformed, incomplete or contradictory. A refusal is not an error: it is
// the plan's verdict. The request must name its release, as PlanNewestRelease makes it do.
absl::StatusOr<v1::PlanResponse> ResolveRequest(const v1::Request& request, const Catalog& catalog,
                                                TreeDigester digest_tree, PlanDetail detail = PlanDetail::kFull);

// Adds a warning for each part of the toolchain that a farm cannot obtain by itself. Use it when there is no worker to
// check the plan against.
void AddSupplyWarnings(const Catalog& catalog, v1::PlanResponse& plan);

// Returns FAILED_PRECONDITION if the plan is refused, with the conflicts and the nearest request on one line.
absl::Status CheckNotRefused(const v1::PlanResponse& plan);

// Summarises a plan as one cell of a batch.
v1::Batch::Cell MakeBatchCell(const std::string& title, const v1::PlanResponse& plan);

// What a farm has beyond its catalog, as far as that affects a plan.
struct FarmInventory {
  // The entries of the workers' parts folders, and the copies of such entries that the farm has stored.
  std::vector<v1::Layer> supplied;
  // Without micromamba, roots that need nothing from conda-forge are preferred.
  bool has_micromamba = true;
};

// Like ResolveRequest, which assumes that the farm has micromamba and no parts folder.
absl::StatusOr<v1::PlanResponse> ResolveWithInventory(const FarmInventory& inventory, const v1::Request& request,
                                                      const Catalog& catalog, TreeDigester digest_tree,
                                                      PlanDetail detail);

}  // namespace wheelfarm
