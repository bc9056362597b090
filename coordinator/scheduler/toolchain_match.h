// Which toolchain a worker would build a job with. These are pure functions.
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
  // With the job whose attempt is to prepare each.
  std::map<std::string, int64_t> preparing;
  // The keys of the entries in all the workers' folders.
  std::set<std::string> offered;
};

// One of the two is set.
struct ToolchainMatch {
  // With just the layers to use, the source's among them, and just the origins that the worker can use.
  std::optional<v1::Supply> supply;
  // What the worker lacks and cannot get.
  std::string obstacle;
};

// The first of the worker's own toolchains that has all that the job wants; or else the job's root, with layers for the
// rest. But `host` builds a job that has a root of its own only if that cannot be put together. A layer comes from an
// administrator's folder if it can, and then from the farm's stock or its own origins.
ToolchainMatch MatchToolchain(const v1::Job& job, const v1::Worker& worker, const LayerInventory& inventory);

}  // namespace wheelfarm
