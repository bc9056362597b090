#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "worker/config/config.h"
#include "worker/local_store/layer_client.h"
#include "worker/steps/step_sandbox.h"

namespace wheelfarm {

// Gets the directories of a toolchain's layers for one task. Its arguments must outlive it.
class LayerProvider {
 public:
  LayerProvider(const WorkerConfig& config, const LayerClient& layers, const SandboxFactory& sandboxes,
                const TaskControl& task)
      : config_(config), layers_(layers), sandboxes_(sandboxes), task_(task) {}

  // Returns the layer's directory from the local store, or else from the farm, or else builds it from the first of its
  // origins that works and publishes it. Returns a build failure if no origin works. `cuda` is the version of CUDA that
  // the layer will be used with.
  absl::StatusOr<LocalStore::Item> Obtain(const v1::Layer& layer, const std::string& cuda) const;

  // Returns the farm's record of the layer, which is empty if the farm has none.
  absl::StatusOr<v1::StoredLayer> FindStored(const v1::Layer& layer) const;

 private:
  class Builder;

  absl::StatusOr<LocalStore::Item> Fetch(const v1::Layer& layer, const std::string& sha256) const;

  const WorkerConfig& config_;
  const LayerClient& layers_;
  const SandboxFactory& sandboxes_;
  const TaskControl task_;
};

}  // namespace wheelfarm
