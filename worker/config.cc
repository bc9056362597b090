#include "worker/config.h"

#include <absl/algorithm/container.h>
#include <re2/re2.h>

#include "common/base/settings.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr int64_t kLongestSeconds = int64_t{30} * 24 * 3600;

bool HasToolchain(const WorkerConfig& config, const std::string& name) {
  return absl::c_any_of(config.toolchains, [&](const ToolchainDefinition& other) { return other.name == name; });
}

ToolchainDefinition ReadToolchain(const Settings& table) {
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
  if (!IsPlainName(definition.name)) table.Reject("name", "must be 1 to 64 letters, digits, dots or dashes");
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

absl::Status ReadInto(WorkerConfig& config, const fs::path& path) {
  ASSIGN_OR_RETURN(const Settings file, Settings::Load(path));
  config.cores = file.Integer("cores", 0, 1, 100'000);
  config.memory_mb = file.Integer("memory_mb", 0, 1, 100'000'000);
  config.wall_time =
      absl::Seconds(file.Integer("wall_seconds", absl::ToInt64Seconds(config.wall_time), 1, kLongestSeconds));
  config.silence =
      absl::Seconds(file.Integer("silence_seconds", absl::ToInt64Seconds(config.silence), 1, kLongestSeconds));
  for (const std::string& text : file.Texts("private_hosts")) {
    const absl::StatusOr<HostPort> host = HostPort::Parse(text, /*default_port=*/0);
    if (!host.ok()) file.Reject("private_hosts", "has " + Quoted(text) + "; write HOST or HOST:PORT");
    config.private_hosts.push_back(host.value_or(HostPort()));
  }
  config.pip_index_url = file.Text("pip_index_url");
  if (!config.pip_index_url.empty() && !RE2::FullMatch(config.pip_index_url, R"(https?://[^/@\s]+(/\S*)?)")) {
    file.Reject("pip_index_url", "must be an http or https URL, and hold no password, since builds can read it");
  }
  config.diagnosis_rules = file.Paths("diagnosis_rules");
  for (const Settings& table : file.Tables("toolchain")) {
    ToolchainDefinition definition = ReadToolchain(table);
    if (HasToolchain(config, definition.name)) table.Reject("name", "is that of an earlier toolchain; choose another");
    config.toolchains.push_back(std::move(definition));
  }
  return file.Finish();
}

}  // namespace

absl::StatusOr<WorkerConfig> WorkerConfig::Load(const fs::path& path) {
  WorkerConfig config;
  if (!path.empty()) RETURN_IF_ERROR(ReadInto(config, path));
  if (!HasToolchain(config, kHostToolchain))
    config.toolchains.insert(config.toolchains.begin(), {.name = kHostToolchain});
  for (ToolchainDefinition& definition : config.toolchains) definition = WithCudaFromPath(definition);
  return config;
}

}  // namespace wheelfarm
