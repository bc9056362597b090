#pragma once

#include <string>
#include <vector>

#include "common/spec/cache_keys.h"
#include "common/spec/identity.h"
#include "worker/local_store/layer_client.h"
#include "worker/steps/step_sandbox.h"

namespace wheelfarm {

inline constexpr const char* kEnvironmentPython = "/build/env/bin/python";

// Manages the virtual environment of kEnvironmentPython in a sandbox. A package that pip cannot install is a build
// failure, and an index that does not answer is INTERNAL.
class PipEnvironment {
 public:
  // The environment's commands are logged as the step `step`.
  PipEnvironment(const v1::Spec& spec, const ResolvedToolchain& resolved, StepSandbox& sandbox, const char* step);

  // Each of these three starts from nothing. The last gives pip the same requirements as the wheel's pip line does.
  absl::Status Create(bool with_toolchain_packages);
  absl::Status CreateFromArchive(const std::string& sha256);
  absl::Status CreateWithDownloads(std::vector<std::string> requirements);

  // Stores the environment's packages on the farm.
  absl::Status Publish(const LayerClient& layers, const DownloadCacheKeys& keys);

  absl::Status InstallOffline(std::vector<std::string> arguments);
  absl::Status Uninstall(const std::string& package);

 private:
  absl::Status Run(const std::vector<std::string>& argv) { return sandbox_.Run({step_, argv}); }
  absl::Status Download(const std::vector<std::string>& arguments);

  const v1::Spec& spec_;
  const ResolvedToolchain& resolved_;
  StepSandbox& sandbox_;
  const char* step_;
  const std::string packages_;
};

}  // namespace wheelfarm
