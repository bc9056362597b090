#include "coordinator/config/config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/config_file.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/address.h"
#include "common/net/url.h"
#include "coordinator/scheduler/policy/transitions.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMaxMb = 1'000'000'000;

// Returns whether paths can be appended to the URL, and it has no password.
bool IsBaseUrl(const std::string& text) {
  const std::optional<Url> url = Url::Parse(text);
  return url && (text.starts_with("http://") || text.starts_with("https://")) && !url->credentials &&
         text.find_first_of("?#") == std::string::npos;
}

ExternalCache ReadExternalCache(const ConfigFile& file) {
  ExternalCache cache{std::string(absl::StripSuffix(file.Text("external_cache"), "/")), ""};
  if (!IsBaseUrl(cache.url)) {
    file.Reject("external_cache", "must be an http or https URL; a password goes in external_cache_login");
  }
  if (file.Has("external_cache_login")) {
    const std::string login = file.Text("external_cache_login");
    if (!absl::StrContains(login, ':')) file.Reject("external_cache_login", "must be \"USER:PASSWORD\"");
    cache.authorization = "Basic " + absl::Base64Escape(login);
  }
  return cache;
}

WebhookConfig ReadWebhook(const ConfigFile& file) {
  WebhookConfig webhook{std::string(absl::StripAsciiWhitespace(file.RequiredText("url"))), file.Text("secret"),
                        file.Path("ca_file")};
  if (!Url::Parse(webhook.url)) file.Reject("url", "must be an http or https URL");
  if (!webhook.ca_file.empty() && !PathExists(webhook.ca_file))
    file.Reject("ca_file", "names " + webhook.ca_file.string() + ", which does not exist");
  return webhook;
}

v1::LabTest ReadLabTest(const ConfigFile& file) {
  const fs::path path = file.Path("lab_test");
  const absl::StatusOr<std::string> bytes = ReadFile(path, 1 << 20);
  v1::LabTest test;
  test.set_name(PrintableLine(path.filename().string(), 100));
  test.set_script(DecodeTextFile(bytes.value_or("")));
  if (absl::StripAsciiWhitespace(test.script()).empty()) {
    file.Reject("lab_test", absl::StrCat("must name a Python script of at most 1 MiB; ",
                                         bytes.ok() ? "that file is empty" : bytes.status().message()));
  }
  return test;
}

std::string ReadPackageIndex(const ConfigFile& file) {
  const std::string url(absl::StripSuffix(file.Text("package_index"), "/"));
  if (!IsBaseUrl(url)) file.Reject("package_index", "must be an http or https URL with no password");
  return url + "/";
}

absl::Duration Seconds(const ConfigFile& file, const char* key, absl::Duration fallback, int64_t min_value) {
  return absl::Seconds(file.Integer(key, absl::ToInt64Seconds(fallback), min_value, 30 * 86400));
}

int Count(const ConfigFile& file, const char* key, int fallback, int min_value) {
  return static_cast<int>(file.Integer(key, fallback, min_value, 1'000'000));
}

Policy ReadPolicy(const ConfigFile& file) {
  const Policy defaults;
  return {.lease = Seconds(file, "lease_seconds", defaults.lease, 2),
          .toolchain_wait = Seconds(file, "toolchain_wait_seconds", defaults.toolchain_wait, 2),
          .retry = Seconds(file, "retry_seconds", defaults.retry, 0),
          .ageing = Seconds(file, "ageing_seconds", defaults.ageing, 1),
          .max_faults = static_cast<int>(file.Integer("most_faults", defaults.max_faults, 1, kMaxAttempts)),
          .jobs_per_user = Count(file, "jobs_per_user", defaults.jobs_per_user, 1),
          .high_per_user = Count(file, "high_per_user", defaults.high_per_user, 0),
          .running_per_user = Count(file, "running_per_user", defaults.running_per_user, 0)};
}

RateLimiter::Limits ReadCallLimits(const ConfigFile& file) {
  const RateLimiter::Limits defaults;
  return {.per_second = Count(file, "calls_per_second", defaults.per_second, 1),
          .at_once = Count(file, "calls_at_once", defaults.at_once, 4),
          .stall = Seconds(file, "stall_seconds", defaults.stall, 1)};
}

SourcePolicy ReadSourcePolicy(const ConfigFile& file) {
  static const RE2 kSource(R"((?i)\*|https?://[\w.:-]+(/[\w./~%+-]*)?(/\*)?)");
  SourcePolicy policy{file.Texts("sources"), file.Texts("patchers")};
  for (std::string& source : policy.sources) {
    absl::StripAsciiWhitespace(&source);
    if (!RE2::FullMatch(source, kSource))
      file.Reject("sources",
                  "has " + Quoted(source) + "; write an http or https URL with no password, or \"*\" for all");
  }
  for (std::string& name : policy.patchers) {
    absl::StripAsciiWhitespace(&name);
    if (name != "*" && !IsValidName(name))
      file.Reject("patchers", "has " + Quoted(name) + "; write a list of tokens' names, or \"*\" for all");
  }
  return policy;
}

Retention ReadRetention(const ConfigFile& file) {
  const auto days = [&](const char* key, absl::Duration fallback) {
    return file.Has(key) ? absl::Hours(24 * file.Integer(key, 1, 1, 36500)) : fallback;
  };
  const Retention defaults;
  return {.wheels = days("wheels_days", defaults.wheels),
          .wheels_bytes = file.Integer("wheels_mb", 0, 1, kMaxMb) << 20,
          .unproven = days("unproven_days", defaults.unproven),
          .logs = days("logs_days", defaults.logs)};
}

}  // namespace

int CoordinatorConfig::ExtraHelperSlots() const {
  const bool has_pool = slurm && slurm->helpers_after_seconds > 0;
  return static_cast<int>(has_pool ? slurm->max_workers * slurm->cores : 0) + (cluster ? cluster->slots : 0);
}

absl::StatusOr<CoordinatorConfig> CoordinatorConfig::Load(const fs::path& path) {
  CoordinatorConfig config;
  if (path.empty()) return config;
  ASSIGN_OR_RETURN(const ConfigFile file, ConfigFile::Load(path));
  config.public_url = std::string(absl::StripSuffix(file.Text("public_url"), "/"));
  // It goes into pip lines and pages, which must not need to escape it.
  static const RE2 kPlainCharacters(R"([\w.:/~\[\]-]+)");
  if (!config.public_url.empty() &&
      !(IsBaseUrl(config.public_url) && RE2::FullMatch(config.public_url, kPlainCharacters))) {
    file.Reject("public_url", "must look like \"http://HOST:PORT\"");
  }
  config.public_grpc = file.Text("public_grpc");
  if (!config.public_grpc.empty() && !HostPort::Parse(config.public_grpc).ok())
    file.Reject("public_grpc", "must look like \"HOST:PORT\"");
  config.is_private = file.Boolean("private_reads", false);
  config.source_policy = ReadSourcePolicy(file);
  config.call_limits = ReadCallLimits(file);
  config.policy = ReadPolicy(file);
  config.upload_mb_per_day = file.Integer("upload_mb_per_day", config.upload_mb_per_day, 1, kMaxMb);
  config.cache_mb = file.Integer("cache_mb", config.cache_mb, 1, kMaxMb);
  if (file.Has("external_cache") || file.Has("external_cache_login")) config.external_cache = ReadExternalCache(file);
  config.has_helpers = file.Boolean("helpers", !config.external_cache);
  if (config.has_helpers && config.external_cache)
    file.Reject("helpers", "needs the coordinator's own cache; remove it, or remove external_cache");
  config.layers_mb = file.Integer("layers_mb", config.layers_mb, 0, kMaxMb);
  config.layers_days = file.Integer("layers_days", config.layers_days, 1, 36500);
  config.retention = ReadRetention(file);
  config.require_gpu_check = file.Boolean("require_gpu_check", false);
  if (file.Has("lab_test")) config.lab_test = ReadLabTest(file);
  if (file.Has("package_index")) config.package_index = ReadPackageIndex(file);
  config.catalogs = file.Paths("catalogs");
  if (const std::optional<ConfigFile> section = file.Section("webhook")) config.webhook = ReadWebhook(*section);
  if (const std::optional<ConfigFile> section = file.Section("slurm")) config.slurm = SlurmConfig::Read(*section);
  if (const std::optional<ConfigFile> section = file.Section("cluster")) config.cluster = ClusterConfig::Read(*section);
  if (config.cluster && !config.has_helpers)
    file.Reject("cluster", "needs helpers, and so the coordinator's own cache");
  RETURN_IF_ERROR(file.Finish());
  return config;
}

}  // namespace wheelfarm
