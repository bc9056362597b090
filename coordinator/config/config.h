#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "coordinator/auth/rate_limiter.h"
#include "coordinator/auth/source_policy.h"
#include "coordinator/autoscale/slurm_config.h"
#include "coordinator/maintenance/retention.h"
#include "coordinator/scheduler/policy.h"

namespace wheelfarm {

struct ExternalCache {
  // Without a password or a last slash.
  std::string url;
  // A header's value, or empty.
  std::string authorization;
};

struct WebhookConfig {
  // It may hold a secret, and so is never logged.
  std::string url;
  // Signs each body; may be empty.
  std::string secret;
  // Empty for the machine's CAs.
  fs::path ca_file;
};

struct CoordinatorConfig {
  // An empty path gives the defaults.
  static absl::StatusOr<CoordinatorConfig> Load(const fs::path& path);

  // How users reach the HTTP port, without a last slash. Empty: worked out from --http.
  std::string public_url;
  // How workers reach the gRPC port, for invitations. Empty: worked out from --grpc.
  std::string public_grpc;
  // Reads need a token too.
  bool is_private = false;
  SourcePolicy source_policy;
  RateLimiter::Limits call_limits;
  Policy policy;
  int64_t upload_mb_per_day = 20'000;
  int64_t cache_mb = 100'000;
  std::optional<ExternalCache> external_cache;
  int64_t layers_mb = 200'000;
  int64_t layers_days = 365;
  Retention retention;
  // Withhold a wheel with GPU code until a GPU has run it.
  bool require_gpu_check = false;
  std::vector<fs::path> catalogs;
  std::optional<WebhookConfig> webhook;
  std::optional<SlurmConfig> slurm;
};

}  // namespace wheelfarm
