#include "worker/verify/install.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/checks/report.h"
#include "common/spec/requirement.h"
#include "worker/store/layer_exchange.h"

namespace wheelfarm {
namespace {

using Words = std::vector<std::string>;

class Installer {
 public:
  Installer(const AttemptContext& context, const ResolvedToolchain& site, LoggedSandbox& sandbox, const WheelInfo& info)
      : spec_(context.assignment.spec()),
        environment_(context, site, sandbox, kVerifyStep),
        info_(info),
        extra_(ExtraToInstall(info, spec_)),
        wheel_(Input(info.Filename())) {}

  bool HasDependencies() const { return info_.has_dependencies || !extra_.empty(); }

  absl::Status Alone() {
    RETURN_IF_ERROR(environment_.Make(/*with_toolchain_packages=*/HasDependencies()));
    return InstallOnlyWheel();
  }

  absl::Status CheckToolchainHasRest(bool within_limits) {
    Words words = within_limits ? RequirementsBeside(spec_) : Words{"--ignore-requires-python"};
    if (!within_limits) absl::c_copy(spec_.pip(), std::back_inserter(words));
    words.push_back(Pin());
    return environment_.InstallOffline(words);
  }

  absl::Status OverKept(const std::string& sha256) {
    RETURN_IF_ERROR(environment_.MakeFromKept(sha256));
    RETURN_IF_ERROR(InstallOnlyWheel());
    return environment_.InstallOffline({Pin()});
  }

  absl::Status WithDownloads(const DownloadCacheKeys& keys) {
    RETURN_IF_ERROR(environment_.MakeWithDownloads({WithExtra(wheel_, extra_)}));
    // No file of this wheel may stand in for one that a later wheel lacks.
    RETURN_IF_ERROR(environment_.Uninstall(info_.package));
    RETURN_IF_ERROR(environment_.Keep(keys));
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

absl::StatusOr<std::string> InstallWithOwnDependencies(const AttemptContext& context, const ResolvedToolchain& site,
                                                       Installer& installer) {
  const DownloadCacheKeys keys = DependencyKeys(context.assignment.spec(), site.glibc);
  ASSIGN_OR_RETURN(const std::optional<v1::StoredLayer> kept, TakeKept(context, keys));
  if (kept) {
    const absl::Status status = installer.OverKept(kept->sha256());
    if (status.ok()) {
      if (kept->key() != keys.own) KeepAsOwn(context, keys, *kept);
      return absl::StrCat("pip installed it in a new environment, with the dependencies that job ", kept->job_id(),
                          " took from the package index");
    }
    if (!IsBuildFailure(status)) return status;
  }
  RETURN_IF_ERROR(installer.WithDownloads(keys));
  return "pip installed it in a new, empty environment, with its dependencies from the package index";
}

}  // namespace

absl::StatusOr<Installation> InstallWheel(const AttemptContext& context, const ResolvedToolchain& site,
                                          LoggedSandbox& sandbox, const WheelInfo& info) {
  Installer installer(context, site, sandbox, info);
  const absl::Status alone = installer.Alone();
  if (IsBuildFailure(alone) && absl::StrContains(alone.message(), "not a supported wheel")) {
    context.log.Note("the toolchain's pip may be older than the wheel's platform tag, so a newer pip is tried");
    ASSIGN_OR_RETURN(std::string how, InstallWithOwnDependencies(context, site, installer));
    return Installation{std::move(how)};
  }
  RETURN_IF_ERROR(alone);
  if (!installer.HasDependencies()) return Installation{"pip installed it in a new, empty environment"};

  const std::string over_toolchain =
      absl::StrCat("pip installed it in a new environment, over the dependencies in toolchain '",
                   context.assignment.supply().root().name(), "'");
  const absl::Status has_rest = installer.CheckToolchainHasRest(/*within_limits=*/true);
  if (has_rest.ok()) return Installation{over_toolchain};
  if (!IsBuildFailure(has_rest)) return has_rest;
  const bool has_others = installer.CheckToolchainHasRest(/*within_limits=*/false).ok();
  context.log.Note("the toolchain lacks some of the wheel's dependencies, so none of its own are used");

  const absl::StatusOr<std::string> how = InstallWithOwnDependencies(context, site, installer);
  if (how.ok()) return Installation{*how};
  if (!has_others || !absl::IsInternal(how.status())) return how.status();
  RETURN_IF_ERROR(installer.Alone());
  return Installation{over_toolchain + ", which are beyond the release's limits, since the package index gave none",
                      std::string(how.status().message())};
}

}  // namespace wheelfarm
