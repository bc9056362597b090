#include "worker/verify/pip_environment.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/checks/report.h"
#include "common/recipe/sandbox_paths.h"
#include "common/spec/cache_keys.h"
#include "common/spec/requirement.h"
#include "worker/local_store/layer_client.h"

namespace wheelfarm {
namespace {

using Strings = std::vector<std::string>;

constexpr const char* kEnvironment = "/build/env";
constexpr const char* kPackagesArchiveName = "dependencies.tar.gz";

Strings PipInstall(const Strings& arguments) {
  Strings argv = {kEnvironmentPython, "-m",          "pip", "install", "--disable-pip-version-check",
                  "--no-cache-dir",   "--no-compile"};
  absl::c_copy(arguments, std::back_inserter(argv));
  return argv;
}

}  // namespace

PipEnvironment::PipEnvironment(const v1::Spec& spec, const ResolvedToolchain& resolved, StepSandbox& sandbox,
                               const char* step)
    : spec_(spec),
      resolved_(resolved),
      sandbox_(sandbox),
      step_(step),
      packages_(absl::StrCat(kEnvironment, "/lib/python", spec.python(), "/site-packages")) {}

absl::Status PipEnvironment::Create(bool with_toolchain_packages) {
  Strings argv = VenvCommand(resolved_);
  argv.insert(argv.end(), {"--clear", kEnvironment});
  if (with_toolchain_packages) argv.emplace_back("--system-site-packages");
  // virtualenv's own setuptools would hide the toolchain's, and some releases need an old one.
  if (with_toolchain_packages && resolved_.venv_module == "virtualenv") argv.emplace_back("--no-setuptools");
  return AsWorkerFault(Run(argv));  // The wheel played no part in this.
}

absl::Status PipEnvironment::CreateFromArchive(const std::string& sha256) {
  RETURN_IF_ERROR(Create(/*with_toolchain_packages=*/false));
  RETURN_IF_ERROR(Run({"rm", "-r", packages_}));
  return Run(
      {"tar", "--extract", "--gzip", "--file", SandboxInputPath(sha256), "-C", fs::path(packages_).parent_path()});
}

absl::Status PipEnvironment::CreateWithDownloads(Strings requirements) {
  RETURN_IF_ERROR(Create(/*with_toolchain_packages=*/false));
  RETURN_IF_ERROR(Download({PipUpgradeRequirement(spec_.python())}));
  absl::c_copy(ExtraPipArguments(spec_), std::back_inserter(requirements));
  return Download(requirements);
}

absl::Status PipEnvironment::Publish(const LayerClient& layers, const DownloadCacheKeys& keys) {
  RETURN_IF_ERROR(Run({"tar", "--create", "--use-compress-program=gzip -1", "--file",
                       fs::path(kOutputDirectory) / kPackagesArchiveName, "-C", fs::path(packages_).parent_path(),
                       "site-packages"}));
  v1::StoredLayer layer;
  layer.set_part(layer_part::kDependencies);
  layers.PublishArchive(spec_, keys, std::move(layer), sandbox_.layout().output() / kPackagesArchiveName);
  return RemoveTree(sandbox_.layout().output() / kPackagesArchiveName);
}

absl::Status PipEnvironment::InstallOffline(Strings arguments) {
  arguments.insert(arguments.begin(), "--no-index");
  return Run(PipInstall(arguments));
}

absl::Status PipEnvironment::Uninstall(const std::string& package) {
  return Run(
      {kEnvironmentPython, "-m", "pip", "uninstall", "--disable-pip-version-check", "--quiet", "--yes", package});
}

absl::Status PipEnvironment::Download(const Strings& arguments) {
  static const RE2 kIndexFault(
      "Max retries exceeded|ReadTimeout|HTTP error|Connection broken|DO NOT MATCH THE HASHES|No space left",
      RE2::Latin1);
  static const RE2 kNoVersion(R"(\(from versions: (none)?\))", RE2::Latin1);
  std::string output;
  absl::Status status = sandbox_.Run({step_, PipInstall(arguments), NetworkPolicy::kPublicWeb}, {}, &output);
  if (!IsBuildFailure(status)) return status;
  // An index that is down offers no version of anything. One that gave other packages has none for this Python.
  const bool is_down = RE2::PartialMatch(output, kIndexFault) ||
                       (RE2::PartialMatch(output, kNoVersion) &&
                        (!absl::StrContains(output, "  Downloading ") || absl::StrContains(output, "Retrying")));
  return is_down ? absl::InternalError(status.message()) : status;
}

}  // namespace wheelfarm
