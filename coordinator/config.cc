#include "coordinator/config.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/settings.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMostMb = 1'000'000'000;

ExternalCache ReadExternalCache(const Settings& file) {
  static const RE2 kUrl(R"(https?://[^/@\s]+(/[^?#\s]*)?)");
  ExternalCache cache{std::string(absl::StripSuffix(file.Text("external_cache"), "/")), ""};
  if (!RE2::FullMatch(cache.url, kUrl)) {
    file.Reject("external_cache", "must be an http or https URL; a password goes in external_cache_login");
  }
  if (file.Has("external_cache_login")) {
    const std::string login = file.Text("external_cache_login");
    if (!absl::StrContains(login, ':')) file.Reject("external_cache_login", "must be \"USER:PASSWORD\"");
    cache.authorization = "Basic " + absl::Base64Escape(login);
  }
  return cache;
}

Retention ReadRetention(const Settings& file) {
  const auto days = [&](const char* key, absl::Duration fallback) {
    return file.Has(key) ? absl::Hours(24 * file.Integer(key, 1, 1, 36500)) : fallback;
  };
  const Retention usual;
  return {.wheels = days("wheels_days", usual.wheels),
          .wheels_bytes = file.Integer("wheels_mb", 0, 1, kMostMb) << 20,
          .unproven = days("unproven_days", usual.unproven),
          .logs = days("logs_days", usual.logs)};
}

}  // namespace

absl::StatusOr<CoordinatorConfig> CoordinatorConfig::Load(const fs::path& path) {
  CoordinatorConfig config;
  if (path.empty()) return config;
  ASSIGN_OR_RETURN(const Settings file, Settings::Load(path));
  config.public_url = std::string(absl::StripSuffix(file.Text("public_url"), "/"));
  if (!config.public_url.empty() && !RE2::FullMatch(config.public_url, R"(https?://[\w.:\[\]-]+(/[\w./~-]*)?)")) {
    file.Reject("public_url", "must look like \"http://HOST:PORT\"");
  }
  const auto seconds = [&](const char* key, absl::Duration fallback) {
    return absl::Seconds(file.Integer(key, absl::ToInt64Seconds(fallback), 2, 86400));
  };
  config.times = {seconds("lease_seconds", config.times.lease),
                  seconds("toolchain_wait_seconds", config.times.toolchain_wait)};
  config.cache_mb = file.Integer("cache_mb", config.cache_mb, 1, kMostMb);
  if (file.Has("external_cache")) config.external_cache = ReadExternalCache(file);
  config.layers_mb = file.Integer("layers_mb", config.layers_mb, 0, kMostMb);
  config.layers_days = file.Integer("layers_days", config.layers_days, 1, 36500);
  config.retention = ReadRetention(file);
  config.require_gpu_check = file.Boolean("require_gpu_check", false);
  config.catalogs = file.Paths("catalogs");
  RETURN_IF_ERROR(file.Finish());
  return config;
}

}  // namespace wheelfarm
