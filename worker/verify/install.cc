#include "worker/verify/install.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/spec/sandbox_paths.h"
#include "common/wheel/report.h"
#include "worker/store/layer_exchange.h"

namespace wheelfarm {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kEnvironment = "/build/env";
constexpr const char* kArchiveName = "dependencies.tar.gz";

class Installer {
 public:
  Installer(const AttemptContext& context, const BuildSite& site, LoggedSandbox& sandbox, const WheelInfo& info)
      : context_(context),
        site_(site),
        sandbox_(sandbox),
        info_(info),
        extra_(ExtraToInstall(info, context.assignment.spec())),
        wheel_(Input(info.Filename())),
        packages_(absl::StrCat(kEnvironment, "/lib/python", context.assignment.spec().python(), "/site-packages")) {}

  bool HasDependencies() const { return info_.has_dependencies || !extra_.empty(); }

  absl::Status Alone() {
    RETURN_IF_ERROR(MakeEnvironment(/*with_toolchain_packages=*/HasDependencies()));
    return InstallOnlyWheel();
  }

  absl::Status CheckToolchainHasRest(bool within_limits) {
    return PipInstall(WithAsked(within_limits ? Words{"--constraint", Input(kConstraintsName), Pin()}
                                              : Words{"--ignore-requires-python", Pin()}));
  }

  absl::Status OverKept(const std::string& sha256) {
    RETURN_IF_ERROR(MakeEnvironment(/*with_toolchain_packages=*/false));
    RETURN_IF_ERROR(Run({"rm", "-r", packages_}));
    RETURN_IF_ERROR(
        Run({"tar", "--extract", "--gzip", "--file", Input(sha256), "-C", fs::path(packages_).parent_path()}));
    RETURN_IF_ERROR(InstallOnlyWheel());
    return PipInstall({Pin()});
  }

  absl::Status WithDownloads(const KeptKeys& keys) {
    RETURN_IF_ERROR(MakeEnvironment(/*with_toolchain_packages=*/false));
    RETURN_IF_ERROR(PipInstall({NewerPip(context_.assignment.spec().python())}, Reach::kPublicWeb));
    RETURN_IF_ERROR(
        PipInstall(WithAsked({"--constraint", Input(kConstraintsName), WithExtra(wheel_, extra_)}), Reach::kPublicWeb));
    // No file of this wheel may stand in for one that a later wheel lacks.
    RETURN_IF_ERROR(Run({kEnvironmentPython, "-m", "pip", "uninstall", "--disable-pip-version-check", "--quiet",
                         "--yes", info_.package}));
    RETURN_IF_ERROR(
        Run({"tar", "--create", "--use-compress-program=gzip -1", "--file", fs::path(kOutputDirectory) / kArchiveName,
             "-C", fs::path(packages_).parent_path(), "site-packages"}));
    v1::StoredLayer layer;
    layer.set_part("dependencies");
    KeepArchive(context_, keys, std::move(layer), sandbox_.layout().output() / kArchiveName);
    return InstallOnlyWheel();
  }

 private:
  std::string Pin() const { return absl::StrCat(WithExtra(info_.package, extra_), "==", info_.version); }

  Words WithAsked(Words words) const {
    const auto& asked = context_.assignment.spec().pip();
    words.insert(words.end(), asked.begin(), asked.end());
    return words;
  }

  absl::Status Run(const Words& argv) { return sandbox_.Run({kVerifyStep, argv}); }

  absl::Status MakeEnvironment(bool with_toolchain_packages) {
    Words argv = NewEnvironment(site_);
    argv.insert(argv.end(), {"--clear", kEnvironment});
    if (with_toolchain_packages) argv.emplace_back("--system-site-packages");
    // Its own would hide the toolchain's, and some releases need an old one.
    if (with_toolchain_packages && site_.venv_module == "virtualenv") argv.emplace_back("--no-setuptools");
    const absl::Status status = Run(argv);
    return IsBuildFailure(status) ? absl::InternalError(status.message()) : status;  // The wheel had no part in it.
  }

  absl::Status PipInstall(const Words& arguments, Reach reach = Reach::kNowhere) {
    Words argv = {kEnvironmentPython, "-m",          "pip", "install", "--disable-pip-version-check",
                  "--no-cache-dir",   "--no-compile"};
    if (reach == Reach::kNowhere) argv.emplace_back("--no-index");
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    std::string output;
    const absl::Status status = sandbox_.Run({kVerifyStep, argv, reach}, {}, &output);
    // An index that is down, or offers no version at all of a package, says nothing of the wheel.
    static const RE2 kIndexsFault(
        R"(\(from versions: (none)?\)|Max retries exceeded|ReadTimeout|HTTP error|Connection broken|DO NOT MATCH THE HASHES|No space left)",
        RE2::Latin1);
    const bool is_elsewhere =
        reach != Reach::kNowhere && IsBuildFailure(status) && RE2::PartialMatch(output, kIndexsFault);
    return is_elsewhere ? absl::InternalError(status.message()) : status;
  }

  // Without --ignore-installed, pip would take a copy in the toolchain for the wheel and install nothing.
  absl::Status InstallOnlyWheel() { return PipInstall({"--no-deps", "--ignore-installed", wheel_}); }

  const AttemptContext& context_;
  const BuildSite& site_;
  LoggedSandbox& sandbox_;
  const WheelInfo& info_;
  const std::string extra_;
  const std::string wheel_;
  const std::string packages_;
};

absl::StatusOr<std::string> InstallWithOwnDependencies(const AttemptContext& context, const BuildSite& site,
                                                       Installer& installer) {
  const KeptKeys keys = DependencyKeys(context.assignment.spec(), site.glibc);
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

absl::StatusOr<Installation> InstallWheel(const AttemptContext& context, const BuildSite& site, LoggedSandbox& sandbox,
                                          const WheelInfo& info) {
  Installer installer(context, site, sandbox, info);
  RETURN_IF_ERROR(installer.Alone());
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
