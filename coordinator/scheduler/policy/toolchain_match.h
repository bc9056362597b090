// Decides which toolchain a worker would build a job with. This is a pure function.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// The farm's toolchain layers and sources, by key.
struct LayerInventory {
  std::map<std::string, v1::StoredLayer> stored;
  // The layers that are being prepared, each with the job that is preparing it.
  std::map<std::string, int64_t> preparing;
  // The keys of the entries in all the workers' parts folders.
  std::set<std::string> offered;
};

// Exactly one of the two members is set.
struct ToolchainMatch {
  // It has just the layers to use, including the source, and just the origins that the worker can use.
  std::optional<v1::Supply> supply;
  // What the worker lacks and cannot get.
  std::string obstacle;
};

// Chooses the first of the worker's own toolchains that has all that the job needs, or else the job's root with layers
// for the rest. But `host` builds a job that has a root of its own only if that root cannot be assembled. A layer comes
// from a parts folder if it can, and otherwise from the farm's store or the layer's origins.
ToolchainMatch MatchToolchain(const v1::Job& job, const v1::Worker& worker, const LayerInventory& inventory);

}  // namespace wheelfarm
