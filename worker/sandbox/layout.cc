#include "worker/sandbox/layout.h"

#include <absl/algorithm/container.h>
#include <re2/re2.h>

#include "common/base/process.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

using Arguments = std::vector<std::string>;

// Mounts are ordered by path, so that a directory is mounted before what lies in it.
using Mounts = std::map<fs::path, Arguments>;

void AddMount(const fs::path& source, const fs::path& target, Mounts& mounts) {
  std::error_code not_a_link;
  const fs::path link = fs::read_symlink(source, not_a_link);
  mounts[target] = not_a_link ? Arguments{"--ro-bind", source, target} : Arguments{"--symlink", link, target};
}

void MountMatching(const fs::path& root, const fs::path& directory, const RE2& names, bool wanted, Mounts& mounts) {
  for (const fs::path& path : ListOrEmpty(root / directory.relative_path())) {
    const std::string name = path.filename();
    if (RE2::FullMatch(name, names) == wanted) AddMount(path, directory / name, mounts);
  }
}

void MountRoot(const fs::path& root, Mounts& mounts) {
  static const RE2 kSystem("usr|s?bin|lib(32|64|x32)?");
  static const RE2 kNotFromAnImage("build|dev|etc|home|out|proc|root|run|sys|tmp|var|wheelfarm");
  // The rest of /etc may hold credentials, or settings that would make the wheel depend on the worker.
  static const RE2 kSettings(
      R"(alternatives|bazel|crypto-policies|java.*|ld\.so\..*|os-release|lsb-release|debian_version|python[\d.]*)");
  static const RE2 kTrust(R"(certs|ca-trust|openssl\.cnf|cert\.pem)");
  const bool host = root == "/";
  MountMatching(root, "/", host ? kSystem : kNotFromAnImage, /*wanted=*/host, mounts);
  MountMatching(root, "/etc", kSettings, /*wanted=*/true, mounts);
  for (const char* directory : {"/etc/ssl", "/etc/pki", "/etc/pki/tls"}) {
    MountMatching(root, directory, kTrust, /*wanted=*/true, mounts);
  }
}

void Hide(const fs::path& secret, Mounts& mounts) {
  std::error_code error;
  const fs::path real = fs::canonical(secret, error);
  if (error) return;
  const bool directory = fs::is_directory(real, error);
  Mounts covers;
  for (const auto& [target, arguments] : mounts) {
    const fs::path source = fs::canonical(arguments[1], error);
    if (arguments[0] != "--ro-bind" || error || !IsWithin(real, source)) continue;
    const fs::path place = real == source ? target : target / real.lexically_relative(source);
    covers[place] = directory ? Arguments{"--tmpfs", place} : Arguments{"--ro-bind", "/dev/null", place};
  }
  for (auto& [place, arguments] : covers) mounts[place] = std::move(arguments);
}

absl::Status MakeScratch(const SandboxLayout& layout) {
  for (const char* directory : {"build/src", "build/home", "tmp", "out", "bin", "etc"}) {
    RETURN_IF_ERROR(MakeDirectories(layout.scratch / directory));
  }
  const fs::path etc = layout.scratch / "etc";
  RETURN_IF_ERROR(WriteFile(etc / "passwd", std::string("builder:x:1000:1000::") + kHomeDirectory + ":/bin/sh\n"));
  RETURN_IF_ERROR(WriteFile(etc / "group", "builder:x:1000:\n"));
  RETURN_IF_ERROR(WriteFile(etc / "hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"));
  for (const auto& [name, script] : layout.launchers) {
    RETURN_IF_ERROR(WriteFile(layout.scratch / "bin" / name, "#!/bin/sh\n" + script + "\n", 0755));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Arguments> PrepareFileSystem(const SandboxLayout& layout) {
  RETURN_IF_ERROR(MakeScratch(layout));
  Mounts mounts;
  if (!layout.as_root) MountRoot(layout.root, mounts);
  std::vector<fs::path> extra = layout.mounts;
  absl::c_sort(extra);
  for (const fs::path& path : extra) {
    const bool shown = absl::c_any_of(mounts, [&](const auto& mount) { return IsWithin(path, mount.first); });
    if (!shown || layout.root != "/") mounts[path] = {"--ro-bind", path, path};
  }
  for (const fs::path& secret : layout.secrets) Hide(secret, mounts);
  for (const auto& [target, source] : layout.read_only) mounts[target] = {"--ro-bind", source, target};
  for (const auto& [target, source] : layout.writable) mounts[target] = {"--bind", source, target};

  const auto add = [&](const char* option, const fs::path& source, const fs::path& target) {
    mounts[target] = {option, source, target};
  };
  for (const fs::path& device : layout.devices) add("--dev-bind", device, device);
  add("--bind", layout.scratch / "build", "/build");
  add("--bind", layout.scratch / "tmp", "/tmp");  // On disk: packaging copies gigabytes there.
  add("--bind", layout.output(), kOutputDirectory);
  add("--ro-bind", layout.scratch / "bin", kProgramDirectory);
  add("--ro-bind", DataDirectory() / "scripts", kScriptDirectory);
  add("--ro-bind", ProgramDirectory() / "wheelfarm-step-runner", kRunnerPath);
  if (!layout.input.empty()) add("--ro-bind", layout.input, kInputDirectory);
  for (const char* file : {"passwd", "group", "hosts"}) {
    if (!layout.as_root) add("--ro-bind", layout.scratch / "etc" / file, fs::path("/etc") / file);
  }

  Arguments arguments = layout.as_root ? Arguments{"--bind", layout.root, "/"} : Arguments();
  arguments.insert(arguments.end(), {"--proc", "/proc", "--dev", "/dev"});
  for (const auto& [target, words] : mounts) arguments.insert(arguments.end(), words.begin(), words.end());
  if (!layout.as_root) arguments.insert(arguments.end(), {"--remount-ro", "/"});
  return arguments;
}

}  // namespace wheelfarm
