#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "coordinator/access/calls.h"
#include "coordinator/access/source_rules.h"
#include "coordinator/keeping/retention.h"
#include "coordinator/scheduler/policy.h"

namespace wheelfarm {

struct ExternalCache {
  // Without a password or a last slash.
  std::string url;
  // A header's value, or empty.
  std::string authorization;
};

struct CoordinatorConfig {
  // An empty path gives the defaults.
  static absl::StatusOr<CoordinatorConfig> Load(const fs::path& path);

  // How users reach the HTTP port, without a last slash. Empty: worked out from --http.
  std::string public_url;
  // Reads need a token too.
  bool is_private = false;
  SourceRules source_rules;
  Calls::Limits call_limits;
  Policy policy;
  int64_t cache_mb = 100'000;
  std::optional<ExternalCache> external_cache;
  int64_t layers_mb = 200'000;
  int64_t layers_days = 365;
  Retention retention;
  // Withhold a wheel with GPU code until a GPU has run it.
  bool require_gpu_check = false;
  std::vector<fs::path> catalogs;
};

}  // namespace wheelfarm
