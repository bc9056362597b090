#include "worker/verify/pip_environment.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/checks/report.h"
#include "common/recipe/sandbox_paths.h"
#include "common/spec/requirement.h"
#include "worker/store/layer_exchange.h"

namespace wheelfarm {
namespace {

using Words = PipEnvironment::Words;

constexpr const char* kEnvironment = "/build/env";
constexpr const char* kArchiveName = "dependencies.tar.gz";

Words PipInstall(const Words& arguments) {
  Words argv = {kEnvironmentPython, "-m",          "pip", "install", "--disable-pip-version-check",
                "--no-cache-dir",   "--no-compile"};
  absl::c_copy(arguments, std::back_inserter(argv));
  return argv;
}

}  // namespace

PipEnvironment::PipEnvironment(const AttemptContext& context, const ResolvedToolchain& site, LoggedSandbox& sandbox,
                               const char* step)
    : context_(context),
      site_(site),
      sandbox_(sandbox),
      step_(step),
      packages_(absl::StrCat(kEnvironment, "/lib/python", context.assignment.spec().python(), "/site-packages")) {}

absl::Status PipEnvironment::Make(bool with_toolchain_packages) {
  Words argv = NewEnvironment(site_);
  argv.insert(argv.end(), {"--clear", kEnvironment});
  if (with_toolchain_packages) argv.emplace_back("--system-site-packages");
  // Its own would hide the toolchain's, and some releases need an old one.
  if (with_toolchain_packages && site_.venv_module == "virtualenv") argv.emplace_back("--no-setuptools");
  const absl::Status status = Run(argv);
  return IsBuildFailure(status) ? absl::InternalError(status.message()) : status;  // The wheel had no part in it.
}

absl::Status PipEnvironment::MakeFromKept(const std::string& sha256) {
  RETURN_IF_ERROR(Make(/*with_toolchain_packages=*/false));
  RETURN_IF_ERROR(Run({"rm", "-r", packages_}));
  return Run({"tar", "--extract", "--gzip", "--file", Input(sha256), "-C", fs::path(packages_).parent_path()});
}

absl::Status PipEnvironment::MakeWithDownloads(Words requirements) {
  RETURN_IF_ERROR(Make(/*with_toolchain_packages=*/false));
  RETURN_IF_ERROR(Download({NewerPip(context_.assignment.spec().python())}));
  absl::c_copy(RequirementsBeside(context_.assignment.spec()), std::back_inserter(requirements));
  return Download(requirements);
}

absl::Status PipEnvironment::Keep(const DownloadCacheKeys& keys) {
  RETURN_IF_ERROR(
      Run({"tar", "--create", "--use-compress-program=gzip -1", "--file", fs::path(kOutputDirectory) / kArchiveName,
           "-C", fs::path(packages_).parent_path(), "site-packages"}));
  v1::StoredLayer layer;
  layer.set_part("dependencies");
  KeepArchive(context_, keys, std::move(layer), sandbox_.layout().output() / kArchiveName);
  return RemoveTree(sandbox_.layout().output() / kArchiveName);
}

absl::Status PipEnvironment::InstallOffline(Words arguments) {
  arguments.insert(arguments.begin(), "--no-index");
  return Run(PipInstall(arguments));
}

absl::Status PipEnvironment::Uninstall(const std::string& package) {
  return Run(
      {kEnvironmentPython, "-m", "pip", "uninstall", "--disable-pip-version-check", "--quiet", "--yes", package});
}

absl::Status PipEnvironment::Download(const Words& arguments) {
  static const RE2 kIndexsFault(
      "Max retries exceeded|ReadTimeout|HTTP error|Connection broken|DO NOT MATCH THE HASHES|No space left",
      RE2::Latin1);
  static const RE2 kNoVersion(R"(\(from versions: (none)?\))", RE2::Latin1);
  std::string output;
  absl::Status status = sandbox_.Run({step_, PipInstall(arguments), NetworkPolicy::kPublicWeb}, {}, &output);
  if (!IsBuildFailure(status)) return status;
  // An index that is down offers no version of anything. One that gave other packages has none for this Python.
  const bool is_down = RE2::PartialMatch(output, kIndexsFault) ||
                       (RE2::PartialMatch(output, kNoVersion) &&
                        (!absl::StrContains(output, "  Downloading ") || absl::StrContains(output, "Retrying")));
  return is_down ? absl::InternalError(status.message()) : status;
}

}  // namespace wheelfarm
