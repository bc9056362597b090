#include "coordinator/scheduler/feasibility_cache.h"

#include <cstring>

#include "common/base/digest.h"
#include "common/spec/toolchain_parts.h"
#include "coordinator/scheduler/requirements.h"

namespace wheelfarm {
namespace {

Kind DigestOf(const google::protobuf::Message& message) {
  Sha256 hash;
  hash.Add(message.SerializeAsString());
  Kind kind = 0;
  std::memcpy(&kind, hash.FinishRaw().data(), sizeof kind);
  return kind;
}

}  // namespace

// Both leave out what is known not to matter, so that a new field makes more kinds rather than a wrong fit.
Kind ClassOf(const v1::Job& job) {
  v1::Job shape;
  shape.set_preflight(job.preflight());
  *shape.mutable_needs() = job.needs();
  v1::Spec& spec = *shape.mutable_spec() = job.spec();
  if (job.gpu_check_of().empty()) {
    spec.clear_caps();
  } else {
    shape.set_gpu_check_of("any");
  }
  if (spec.source().has_tree_sha256()) spec.mutable_source()->set_tree_sha256("any");
  for (auto* list : {spec.mutable_configs(), spec.mutable_features(), spec.mutable_bazel_flags(), spec.mutable_pip(),
                     spec.mutable_patches(), spec.mutable_recipe()->mutable_environment(),
                     spec.mutable_recipe()->mutable_bazel_flags()}) {
    list->Clear();
  }
  return DigestOf(shape);
}

Kind ClassOf(const v1::Worker& worker) {
  v1::Worker shape = worker;
  shape.clear_id();
  shape.clear_name();
  shape.clear_shares();
  shape.clear_warm();
  shape.clear_online();
  shape.clear_last_contact_time();
  shape.clear_hold();
  shape.mutable_machine()->clear_free_disk_mb();
  for (v1::Gpu& gpu : *shape.mutable_machine()->mutable_gpus()) gpu.clear_id();
  return DigestOf(shape);
}

const Feasibility& FeasibilityCache::Of(const v1::Job& job, Kind job_kind, const WorkersByClass::value_type& workers) {
  const auto [entry, is_new] = fits_.try_emplace({job_kind, workers.first});
  Feasibility& fit = entry->second;
  if (!is_new) return fit;
  const v1::Worker& worker = **workers.second.begin();
  fit.unmet_requirements = UnmetRequirements(job, worker);
  ToolchainMatch match = MatchToolchain(job, worker, inventory_);
  fit.toolchain_obstacle = std::move(match.obstacle);
  if (!fit.is_possible()) return fit;
  for (const v1::Layer& layer : match.supply->layers()) {
    fit.layers.push_back({layer.key(), PartTitle(layer.part(), layer.version()),
                          !layer.origins().empty() && layer.origins(0).has_folder()});
  }
  return fit;
}

void FeasibilityCache::ClearIfLarge() {
  constexpr std::size_t kMaxPairs = 200'000;
  if (fits_.size() > kMaxPairs) Clear();
}

}  // namespace wheelfarm
