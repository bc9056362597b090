#pragma once

#include <absl/status/statusor.h>

#include "common/resolver/resolve.h"
#include "coordinator/lab/lab_registry.h"
#include "coordinator/scheduler/queue_reader.h"
#include "coordinator/storage/layer_store.h"

namespace wheelfarm {

// Resolves requests as ResolveRequest does, but knowing what the farm's workers have and can get. So a plan refuses
// what submitting would refuse for lack of a toolchain. It is thread-safe.
class FarmPlanner {
 public:
  FarmPlanner(const Catalog& catalog, Database& database, LayerStore& layers, const QueueReader& queue,
              const LabRegistry& lab)
      : catalog_(catalog), database_(database), layers_(layers), queue_(queue), lab_(lab) {}

  absl::StatusOr<v1::PlanResponse> Plan(v1::Request request, PlanDetail detail = PlanDetail::kFull) const;
  // Also writes into `request` what depends on this farm and this moment: the profiles of named machines, an open
  // release, and the CPU features if no worker has all of the machines'. `digest_tree` is called if the request is for
  // a source tree in the catalog, as the sample is.
  absl::StatusOr<v1::PlanResponse> PlanAndComplete(v1::Request& request, TreeDigester digest_tree,
                                                   PlanDetail detail) const;

  absl::Status ExpandMachineNames(v1::Request& request) const { return lab_.Get()->ExpandNames(request); }

  const Catalog& catalog() const { return catalog_; }

 private:
  absl::StatusOr<v1::PlanResponse> PlanOneRelease(const v1::Request& request, TreeDigester digest_tree,
                                                  PlanDetail detail) const;
  absl::StatusOr<bool> HasWheelFor(const v1::Request& request, const v1::PlanResponse& plan) const;
  FarmInventory TakeInventory() const;
  absl::StatusOr<v1::PlanResponse> Resolve(const v1::Request& request, TreeDigester digest_tree,
                                           PlanDetail detail) const;

  const Catalog& catalog_;
  Database& database_;
  LayerStore& layers_;
  const QueueReader& queue_;
  const LabRegistry& lab_;
};

}  // namespace wheelfarm
