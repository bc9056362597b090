#pragma once

#include <absl/status/statusor.h>

#include "common/resolver/resolve.h"
#include "coordinator/scheduler/queue_reader.h"
#include "coordinator/storage/layer_store.h"

namespace wheelfarm {

// Resolves requests as ResolveRequest does, but knowing what the farm's workers have and can get. So a plan refuses
// what submitting would refuse for lack of a toolchain. It is thread-safe.
class FarmPlanner {
 public:
  FarmPlanner(const Catalog& catalog, Database& database, LayerStore& layers, const QueueReader& queue)
      : catalog_(catalog), database_(database), layers_(layers), queue_(queue) {}

  absl::StatusOr<v1::PlanResponse> Plan(const v1::Request& request, PlanDetail detail = PlanDetail::kFull) const;
  // `digest_tree` is called if the request is for a source tree in the catalog, as the sample is.
  absl::StatusOr<v1::PlanResponse> Plan(const v1::Request& request, TreeDigester digest_tree, PlanDetail detail) const;

  const Catalog& catalog() const { return catalog_; }

 private:
  FarmInventory TakeInventory() const;
  absl::StatusOr<v1::PlanResponse> Resolve(const v1::Request& request, TreeDigester digest_tree,
                                           PlanDetail detail) const;

  const Catalog& catalog_;
  Database& database_;
  LayerStore& layers_;
  const QueueReader& queue_;
};

}  // namespace wheelfarm
