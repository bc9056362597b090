#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>
#include <vector>

#include "common/base/files.h"

namespace wheelfarm {

struct CoordinatorConfig {
  // An empty path gives the defaults.
  static absl::StatusOr<CoordinatorConfig> Load(const fs::path& path);

  // How users reach the HTTP port, without a last slash. Empty: worked out from --http.
  std::string public_url;
  absl::Duration lease = absl::Minutes(2);
  std::vector<fs::path> catalogs;
};

}  // namespace wheelfarm
