#include "worker/verify/install.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/catalog/version.h"
#include "common/checks/report.h"
#include "common/spec/cache_keys.h"
#include "common/spec/requirement.h"
#include "worker/local_store/layer_client.h"

namespace wheelfarm {
namespace {

using Strings = std::vector<std::string>;

class Installer {
 public:
  Installer(const v1::Spec& spec, const ResolvedToolchain& resolved, StepSandbox& sandbox, const WheelInfo& info)
      : spec_(spec),
        environment_(spec, resolved, sandbox, kVerifyStep),
        info_(info),
        extra_(ExtraToInstall(info, spec_)),
        wheel_(SandboxInputPath(info.Filename())) {}

  bool HasDependencies() const { return info_.has_dependencies || !extra_.empty(); }

  absl::Status InstallAlone() {
    RETURN_IF_ERROR(environment_.Create(/*with_toolchain_packages=*/HasDependencies()));
    return InstallOnlyWheel();
  }

  absl::Status CheckToolchainHasDependencies(bool within_limits) {
    Strings words = within_limits ? ExtraPipArguments(spec_) : Strings{"--ignore-requires-python"};
    if (!within_limits) absl::c_copy(spec_.pip(), std::back_inserter(words));
    words.push_back(Pin());
    return environment_.InstallOffline(words);
  }

  absl::Status InstallOverArchive(const std::string& sha256) {
    RETURN_IF_ERROR(environment_.CreateFromArchive(sha256));
    RETURN_IF_ERROR(InstallOnlyWheel());
    return environment_.InstallOffline({Pin()});
  }

  absl::Status InstallWithDownloads(const LayerClient& layers, const DownloadCacheKeys& keys) {
    RETURN_IF_ERROR(environment_.CreateWithDownloads({WithExtra(wheel_, extra_)}));
    // No file of this wheel may stand in for one that a later wheel lacks.
    RETURN_IF_ERROR(environment_.Uninstall(info_.package));
    RETURN_IF_ERROR(environment_.Publish(layers, keys));
    return InstallOnlyWheel();
  }

 private:
  std::string Pin() const { return absl::StrCat(WithExtra(info_.package, extra_), "==", info_.version); }

  // Without --ignore-installed, pip would take a copy in the toolchain for the wheel and install nothing.
  absl::Status InstallOnlyWheel() { return environment_.InstallOffline({"--no-deps", "--ignore-installed", wheel_}); }

  const v1::Spec& spec_;
  PipEnvironment environment_;
  const WheelInfo& info_;
  const std::string extra_;
  const std::string wheel_;
};

absl::StatusOr<std::string> InstallWithOwnDependencies(Installer& installer, const LayerClient& layers,
                                                       const DownloadCacheKeys& keys) {
  ASSIGN_OR_RETURN(const std::optional<v1::StoredLayer> stored, layers.FetchArchive(keys));
  if (stored) {
    const absl::Status status = installer.InstallOverArchive(stored->sha256());
    if (status.ok()) {
      if (stored->key() != keys.own) layers.PublishUnderOwnKey(keys, *stored);
      return absl::StrCat("pip installed it in a new environment, with the dependencies that job ", stored->job_id(),
                          " took from the package index");
    }
    if (!IsBuildFailure(status)) return status;
  }
  RETURN_IF_ERROR(installer.InstallWithDownloads(layers, keys));
  return "pip installed it in a new, empty environment, with its dependencies from the package index";
}

absl::Status InstallRequirements(const Strings& requirements, const v1::Spec& spec, PipEnvironment& environment,
                                 const LayerClient& layers, const DownloadCacheKeys& keys) {
  RETURN_IF_ERROR(environment.Create(/*with_toolchain_packages=*/true));
  Strings limited = ExtraPipArguments(spec);
  absl::c_copy(requirements, std::back_inserter(limited));
  if (absl::Status offline = environment.InstallOffline(limited); !IsBuildFailure(offline)) return offline;
  RETURN_IF_ERROR(environment.CreateWithDownloads(requirements));
  return environment.Publish(layers, keys);
}

}  // namespace

absl::StatusOr<Installation> InstallWheel(const WheelInfo& info, const v1::Spec& spec, const ProbedToolchain& toolchain,
                                          StepSandbox& sandbox, const LayerClient& layers, TaskLog& log) {
  const DownloadCacheKeys keys = DependencyCacheKeys(spec, toolchain.resolved.glibc);
  Installer installer(spec, toolchain.resolved, sandbox, info);
  const absl::Status installed = installer.InstallAlone();
  // These are pip's words for a platform tag that it does not know.
  if (IsBuildFailure(installed) && absl::StrContains(sandbox.last_exit().error_line, "not a supported wheel")) {
    log.Print("the toolchain's pip may be older than the wheel's platform tag, so a newer pip is tried");
    ASSIGN_OR_RETURN(std::string description, InstallWithOwnDependencies(installer, layers, keys));
    return Installation{std::move(description)};
  }
  RETURN_IF_ERROR(installed);
  if (!installer.HasDependencies()) return Installation{"pip installed it in a new, empty environment"};

  const std::string over_toolchain = absl::StrCat(
      "pip installed it in a new environment, over the dependencies in toolchain '", toolchain.description.name(), "'");
  const absl::Status satisfied = installer.CheckToolchainHasDependencies(/*within_limits=*/true);
  if (satisfied.ok()) return Installation{over_toolchain};
  if (!IsBuildFailure(satisfied)) return satisfied;
  const bool has_other_versions = installer.CheckToolchainHasDependencies(/*within_limits=*/false).ok();
  log.Print("the toolchain lacks some of the wheel's dependencies, so none of its own are used");

  const absl::StatusOr<std::string> description = InstallWithOwnDependencies(installer, layers, keys);
  if (description.ok()) return Installation{*description};
  if (!has_other_versions || !absl::IsInternal(description.status())) return description.status();
  RETURN_IF_ERROR(installer.InstallAlone());
  return Installation{over_toolchain + ", which are beyond the release's limits, since the package index gave none",
                      std::string(description.status().message())};
}

absl::Status ResolveDependencies(Strings requirements, const v1::Spec& spec, const ProbedToolchain& toolchain,
                                 SandboxFactory& sandboxes, const LayerClient& layers, TaskLog& log) {
  const DownloadCacheKeys keys = DependencyCacheKeys(spec, toolchain.resolved.glibc);
  ASSIGN_OR_RETURN(const std::vector<v1::StoredLayer> stored, layers.remote().FindLayers({keys.own, keys.related}));
  // A user's own source may require other packages than its release does.
  const auto is_usable = [&](const v1::StoredLayer& layer) {
    return layer.key() == keys.own || keys.may_write_related;
  };
  if (absl::c_any_of(stored, is_usable)) return absl::OkStatus();
  if (!VersionAtLeast(spec.python(), "3.5")) {
    // The pip of these Pythons refuses two requirements for one package, and lets a limit replace the wheel's own.
    for (const std::string& limit : ExtraPipArguments(spec)) {
      std::erase_if(requirements,
                    [&](const std::string& own) { return RequirementName(own) == RequirementName(limit); });
    }
  }
  absl::c_copy(spec.cuda_runtime().packages(), std::back_inserter(requirements));
  ASSIGN_OR_RETURN(std::unique_ptr<StepSandbox> sandbox, sandboxes.StartForTaskCode(toolchain.layout, "dependencies"));
  sandbox->TakeCacheListeners();
  PipEnvironment environment(spec, toolchain.resolved, *sandbox, "python");
  absl::Status status = InstallRequirements(requirements, spec, environment, layers, keys);
  if (IsBuildFailure(status))
    return BuildFailure(
        absl::StrCat("the wheel's dependencies cannot be installed, so nothing was compiled; ", status.message()));
  const fs::path scratch = sandbox->layout().scratch;
  sandbox.reset();
  RETURN_IF_ERROR(RemoveTree(scratch));
  if (!absl::IsInternal(status)) return status;
  log.Print("the package index gave no answer on the wheel's dependencies, so they are tried again after the build");
  return absl::OkStatus();
}

}  // namespace wheelfarm
