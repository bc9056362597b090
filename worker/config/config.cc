#include "worker/config/config.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <fcntl.h>

#include "common/base/config_file.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/certificates.h"
#include "common/net/url.h"
#include "common/spec/toolchain_parts.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kMaxTime = absl::Hours(10 * 365 * 24);
constexpr int64_t kMaxCount = 1'000'000;
constexpr int64_t kMaxMb = 100'000'000;

bool HasToolchain(const WorkerConfig& config, const std::string& name) {
  return absl::c_any_of(config.toolchains, [&](const ToolchainDefinition& other) { return other.name == name; });
}

ToolchainDefinition ReadToolchain(const ConfigFile& table) {
  ToolchainDefinition definition{.name = table.RequiredText("name"),
                                 .python = table.Path("python"),
                                 .bazel = table.Path("bazel"),
                                 .gcc = table.Path("gcc"),
                                 .clang = table.Path("clang"),
                                 .cuda = table.Path("cuda"),
                                 .cudnn = table.Path("cudnn"),
                                 .nccl = table.Path("nccl"),
                                 .tensorrt = table.Path("tensorrt"),
                                 .mpi = table.Path("mpi"),
                                 .mounts = table.Paths("mounts")};
  if (!IsValidName(definition.name)) table.Reject("name", "must be 1 to 64 letters, digits, dots or dashes");
  if (const fs::path root = table.Path("root"); !root.empty()) definition.root = root;
  if (!PathExists(definition.root))
    table.Reject("root", "names " + definition.root.string() + ", which does not exist");
  for (const fs::path& mount : definition.mounts) {
    if (!PathExists(mount)) table.Reject("mounts", "names " + mount.string() + ", which does not exist");
    if (mount == "/")
      table.Reject("mounts", "must not show the whole machine to builds; name the directories that they need");
  }
  return definition;
}

void ReadLimits(const ConfigFile& file, WorkerConfig& config) {
  const auto duration = [&](const char* key, absl::Duration fallback, absl::Duration unit, int64_t min_value) {
    return unit * file.Integer(key, fallback / unit, min_value, kMaxTime / unit);
  };
  config.cores = file.Integer("cores", 0, 1, kMaxCount);
  config.memory_mb = file.Integer("memory_mb", 0, 1, kMaxMb);
  config.cores_per_job = file.Integer("cores_per_job", 0, 1, kMaxCount);
  config.helps = file.Boolean("help_others", true);
  config.wall_time = duration("wall_seconds", config.wall_time, absl::Seconds(1), 1);
  config.silence = duration("silence_seconds", config.silence, absl::Seconds(1), 1);
  config.process_limit = file.Integer("process_limit", config.process_limit, 16, kMaxCount);
  config.disk_limit_mb = file.Integer("disk_limit_mb", 0, 1, kMaxMb);
  config.log_limit_mb = file.Integer("log_limit_mb", config.log_limit_mb, 1, kMaxMb);
  config.keep_failed = duration("keep_failed_hours", config.keep_failed, absl::Hours(1), 0);
  config.store_mb = file.Integer("store_mb", config.store_mb, 0, kMaxMb);
  config.store_time = duration("store_days", config.store_time, absl::Hours(24), 1);
}

// Builds can read these URLs, so one with a user name or a password is refused.
absl::StatusOr<HostPort> ServerOfPublicUrl(const std::string& text) {
  const std::optional<Url> url = Url::Parse(text);
  if (!url || url->credentials || !text.starts_with(url->is_https ? "https" : "http"))
    return absl::InvalidArgumentError("");
  return HostPort::Parse(url->address.ToString());
}

void ReadMirror(const ConfigFile& table, WorkerConfig& config) {
  Mirror mirror{table.RequiredText("original"), table.RequiredText("url")};
  const absl::StatusOr<HostPort> host = ServerOfPublicUrl(mirror.url);
  if (!host.ok()) return table.Reject("url", "must be an http or https URL with no password");
  for (std::string* text : {&mirror.original, &mirror.url}) *text = std::string(absl::StripSuffix(*text, "/"));
  // A public mirror is reached like the rest of the web, which may mean through the proxy.
  if (!IsWebPort(host->port) || IsObviouslyPrivate(host->host)) config.downloads.private_hosts.push_back(*host);
  config.mirrors.push_back(std::move(mirror));
}

void ReadDownloads(const ConfigFile& file, WorkerConfig& config) {
  for (const std::string& text : file.Texts("private_hosts")) {
    const absl::StatusOr<HostPort> host = HostPort::Parse(text, /*default_port=*/0);
    if (!host.ok()) file.Reject("private_hosts", "has " + Quoted(text) + "; write HOST or HOST:PORT");
    config.downloads.private_hosts.push_back(host.value_or(HostPort()));
  }
  for (const std::string& text : file.Texts("allowed_hosts")) {
    if (!IsHostPattern(LowerAndTrim(text)))
      file.Reject("allowed_hosts", "has " + Quoted(text) + "; write HOST, *.DOMAIN or *, with no scheme or port");
    config.downloads.allowed_hosts.push_back(LowerAndTrim(text));
  }
  if (const std::string url = file.Text("proxy"); !url.empty()) {
    const absl::StatusOr<UpstreamProxy> proxy = UpstreamProxy::Parse(url);
    if (!proxy.ok()) file.Reject("proxy", proxy.status().message());
    config.downloads.proxy = proxy.value_or(UpstreamProxy());
  }
  for (const ConfigFile& table : file.Tables("mirror")) ReadMirror(table, config);
  config.pip_index_url = file.Text("pip_index_url");
  if (!config.pip_index_url.empty() && !ServerOfPublicUrl(config.pip_index_url).ok()) {
    file.Reject("pip_index_url", "must be an http or https URL, and hold no password, since builds can read it");
  }
  config.download_toolchains = file.Boolean("download_toolchains", true);
  config.ca_file = file.Path("ca_file");
  config.parts = file.Path("parts");
  config.qemu = file.Path("qemu");
  for (const auto& [key, path] :
       {std::pair{"ca_file", config.ca_file}, {"parts", config.parts}, {"qemu", config.qemu}}) {
    if (!path.empty() && !PathExists(path)) file.Reject(key, "names " + path.string() + ", which does not exist");
  }
}

absl::Status ReadProxyFromEnvironment(WorkerConfig& config) {
  for (const char* name : {"https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"}) {
    if (GetEnv(name).empty()) continue;
    const absl::StatusOr<UpstreamProxy> proxy = UpstreamProxy::Parse(GetEnv(name));
    if (!proxy.ok()) {
      return absl::InvalidArgumentError(absl::StrCat("the variable ", name, " ", proxy.status().message(),
                                                     "; correct it, or set proxy in the worker's config"));
    }
    config.downloads.proxy = *proxy;
    break;
  }
  return absl::OkStatus();
}

// A package's own is preferred, since a qemu before 7.2 cannot emulate AVX. From Debian 13 on, the static qemu has the
// plain name. A program that is not static names its loader in its first page.
fs::path FindQemu() {
  if (!BundleDirectory().empty()) return BundleDirectory() / "programs" / "qemu-x86_64";
  if (fs::path named = FindProgram("qemu-x86_64-static"); !named.empty()) return named;
  const fs::path plain = FindProgram("qemu-x86_64");
  const absl::StatusOr<Fd> file = OpenFile(plain, O_RDONLY);
  return file.ok() && !absl::StrContains(ReadAt(*file, 0, 4096).value_or(""), "/ld-linux") ? plain : fs::path();
}

absl::Status ReadInto(WorkerConfig& config, const fs::path& path) {
  ASSIGN_OR_RETURN(const ConfigFile file, ConfigFile::Load(path));
  ReadLimits(file, config);
  ReadDownloads(file, config);
  if (!file.Has("proxy")) RETURN_IF_ERROR(ReadProxyFromEnvironment(config));
  config.diagnosis_rules = file.Paths("diagnosis_rules");
  for (const ConfigFile& table : file.Tables("toolchain")) {
    ToolchainDefinition definition = ReadToolchain(table);
    if (HasToolchain(config, definition.name)) table.Reject("name", "is that of an earlier toolchain; choose another");
    config.toolchains.push_back(std::move(definition));
  }
  return file.Finish();
}

}  // namespace

absl::StatusOr<WorkerConfig> WorkerConfig::Load(const fs::path& path) {
  WorkerConfig config;
  RETURN_IF_ERROR(path.empty() ? ReadProxyFromEnvironment(config) : ReadInto(config, path));
  if (config.ca_file.empty()) config.ca_file = SystemCaFile();
  if (config.qemu.empty()) config.qemu = FindQemu();
  if (!HasToolchain(config, kHostToolchain))
    config.toolchains.insert(config.toolchains.begin(), {.name = kHostToolchain});
  for (ToolchainDefinition& definition : config.toolchains) definition = WithCudaFromPath(definition);
  return config;
}

std::vector<std::string> WorkerConfig::WithMirrors(const std::string& original) const {
  std::vector<std::string> copies;
  for (const Mirror& mirror : mirrors) {
    if (absl::StartsWith(original, mirror.original))
      copies.push_back(mirror.url + original.substr(mirror.original.size()));
  }
  copies.push_back(original);
  return copies;
}

}  // namespace wheelfarm
