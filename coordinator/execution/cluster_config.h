#pragma once

#include <map>
#include <string>

#include "common/base/config_file.h"
#include "common/net/address.h"

namespace wheelfarm {

// The [cluster] table of the coordinator's config, which names a lab's own server for remote execution.
// docs/configuration.md describes the keys.
struct ClusterConfig {
  // Errors are recorded in the ConfigFile.
  static ClusterConfig Read(const ConfigFile& table);

  Endpoint endpoint;
  std::string instance_name;
  std::map<std::string, std::string> headers;
  // At least one value contains kFingerprintPlaceholder.
  std::map<std::string, std::string> properties;
  int slots = 100;
};

inline constexpr const char* kFingerprintPlaceholder = "{fingerprint}";

}  // namespace wheelfarm
