#include "worker/verify/dependencies.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/catalog/version.h"
#include "common/checks/report.h"
#include "common/spec/requirement.h"
#include "worker/store/layer_exchange.h"
#include "worker/verify/pip_environment.h"

namespace wheelfarm {
namespace {

using Words = PipEnvironment::Words;

absl::Status ResolveIn(PipEnvironment& environment, const v1::Spec& spec, const DownloadCacheKeys& keys,
                       const Words& requirements) {
  RETURN_IF_ERROR(environment.Make(/*with_toolchain_packages=*/true));
  Words limited = RequirementsBeside(spec);
  absl::c_copy(requirements, std::back_inserter(limited));
  if (absl::Status offline = environment.InstallOffline(limited); !IsBuildFailure(offline)) return offline;
  RETURN_IF_ERROR(environment.MakeWithDownloads(requirements));
  return environment.Keep(keys);
}

}  // namespace

absl::Status ResolveDependencies(const AttemptContext& context, const ProbedToolchain& toolchain, Words requirements) {
  const v1::Spec& spec = context.assignment.spec();
  const DownloadCacheKeys keys = DependencyKeys(spec, toolchain.site.glibc);
  ASSIGN_OR_RETURN(const std::vector<v1::StoredLayer> kept, FindLayers(context, {keys.own, keys.related}));
  // A source of the asker's own may require other packages than its release does.
  if (absl::c_any_of(kept,
                     [&](const v1::StoredLayer& layer) { return layer.key() == keys.own || keys.may_write_related; }))
    return absl::OkStatus();
  if (!VersionAtLeast(spec.python(), "3.5")) {
    // Their pip refuses two requirements for one package, and lets a limit replace the wheel's own.
    for (const std::string& limit : RequirementsBeside(spec)) {
      std::erase_if(requirements,
                    [&](const std::string& own) { return RequirementName(own) == RequirementName(limit); });
    }
  }
  absl::c_copy(spec.cuda_runtime().packages(), std::back_inserter(requirements));
  ASSIGN_OR_RETURN(std::unique_ptr<LoggedSandbox> sandbox,
                   LoggedSandbox::ForJob(context, toolchain.layout, "dependencies"));
  sandbox->TakeCacheListener();
  PipEnvironment environment(context, toolchain.site, *sandbox, "python");
  absl::Status status = ResolveIn(environment, spec, keys, requirements);
  if (IsBuildFailure(status))
    return BuildFailure(
        absl::StrCat("the wheel's dependencies cannot be installed, so nothing was compiled; ", status.message()));
  const fs::path scratch = sandbox->layout().scratch;
  sandbox.reset();
  RETURN_IF_ERROR(RemoveTree(scratch));
  if (!absl::IsInternal(status)) return status;
  context.log.Note(
      "the package index gave no answer on the wheel's dependencies, so they are tried again after the build");
  return absl::OkStatus();
}

}  // namespace wheelfarm
