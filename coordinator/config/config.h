#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "coordinator/auth/rate_limiter.h"
#include "coordinator/auth/source_policy.h"
#include "coordinator/autoscale/slurm.h"
#include "coordinator/execution/cluster_config.h"
#include "coordinator/maintenance/retention.h"
#include "coordinator/scheduler/policy/policy.h"
#include "wheelfarm/v1/workers.pb.h"

namespace wheelfarm {

struct ExternalCache {
  // It has no password and no last slash.
  std::string url;
  // The value of an Authorization header, or empty.
  std::string authorization;
};

struct WebhookConfig {
  // The URL may contain a secret, and so is never logged.
  std::string url;
  // If it is not empty, it signs each body.
  std::string secret;
  // If it is empty, the machine's CAs are trusted.
  fs::path ca_file;
};

// The coordinator's config file. docs/configuration.md describes the keys.
struct CoordinatorConfig {
  // An empty path gives the defaults.
  static absl::StatusOr<CoordinatorConfig> Load(const fs::path& path);

  // Returns how many compiles could run at once on machines that are not yet workers.
  int ExtraHelperSlots() const;

  // How users reach the HTTP port, without a last slash. If it is empty, it is derived from --http.
  std::string public_url;
  // How workers reach the gRPC port, for invitations. If it is empty, it is derived from --grpc.
  std::string public_grpc;
  // If it is set, reads need a token too.
  bool is_private = false;
  SourcePolicy source_policy;
  RateLimiter::Limits call_limits;
  Policy policy;
  int64_t upload_mb_per_day = 20'000;
  int64_t cache_mb = 100'000;
  std::optional<ExternalCache> external_cache;
  // Whether idle workers run compiles for other workers' builds. They need the coordinator's own cache.
  bool has_helpers = true;
  int64_t layers_mb = 200'000;
  int64_t layers_days = 365;
  Retention retention;
  // If it is set, a wheel with GPU code is withheld until a GPU has run it.
  bool require_gpu_check = false;
  // The script that every wheel must pass. Its name is empty if there is none.
  v1::LabTest lab_test;
  // Where a machine's index sends pip for other packages, with a last slash. If it is empty, pip's default is used.
  std::string package_index;
  std::vector<fs::path> catalogs;
  std::optional<WebhookConfig> webhook;
  std::optional<SlurmConfig> slurm;
  std::optional<ClusterConfig> cluster;
};

}  // namespace wheelfarm
