// Puts a toolchain together from a root and layers, and computes its fingerprint.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "wheelfarm/v1/plan.pb.h"
#include "worker/toolchain/layer_builder.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

struct AssembledToolchain : ProbedToolchain {
  // The layers cannot be evicted while these exist.
  std::vector<LocalStore::Item> layers;
  // For a wheel's provenance: the farm's records of the layers other than the source, and the source's commit.
  std::vector<v1::StoredLayer> layer_records;
  std::string commit;
};

// Assembles toolchains for one task. Its arguments must outlive it.
class ToolchainAssembler {
 public:
  ToolchainAssembler(const WorkerConfig& config, const LayerClient& layers, const SandboxFactory& sandboxes,
                     const TaskControl& task)
      : installed_(config.toolchains),
        store_(layers.store()),
        sandboxes_(sandboxes),
        task_(task),
        provider_(config, layers, sandboxes, task) {}

  // Returns the toolchain that `supply` describes, in which a source from git is one of the layers. It is an error if
  // the toolchain lacks anything that `spec` and `needs` require.
  absl::StatusOr<AssembledToolchain> Assemble(const v1::Supply& supply, const v1::Spec& spec,
                                              const v1::Needs& needs) const;

  // Returns a hash of the programs and headers that `spec` uses, and of its toolchain patches. It is thread-safe.
  absl::StatusOr<std::string> Fingerprint(const ProbedToolchain& toolchain, const v1::Spec& spec) const;

 private:
  absl::StatusOr<ToolchainDefinition> RootDefinitionOf(const v1::Supply& supply) const;
  absl::StatusOr<ProbedToolchain> Probe(const ToolchainDefinition& definition, const v1::Spec& spec,
                                        const v1::Needs& needs) const;

  const std::vector<ToolchainDefinition>& installed_;
  const LocalStore& store_;
  const SandboxFactory& sandboxes_;
  const TaskControl task_;
  const LayerProvider provider_;
};

}  // namespace wheelfarm
