#include "worker/verify/emulation.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/identity.h"
#include "worker/verify/install.h"

namespace wheelfarm {
namespace {

using Words = std::vector<std::string>;

// Recent NumPy wheels and some distributions are built for it.
constexpr const char* kDependenciesCpu = "x86-64-v2";

// qemu would write a core file of gigabytes.
Words UnderQemu(const Words& features, const Catalog& catalog) {
  return {"sh", "-c", R"(ulimit -c 0; exec "$@")", "sh", kQemuPath, "-cpu", QemuModel(features, catalog)};
}

std::string FormatCpu(const Words& features, const Catalog& catalog) {
  v1::Spec spec;
  spec.mutable_isa()->Assign(features.begin(), features.end());
  return features.empty() ? "a plain x86-64 CPU" : "a CPU with just " + JoinWithAnd(LeadingFeatures(spec, catalog));
}

}  // namespace

std::string QemuModel(const Words& features, const Catalog& catalog) {
  std::string model = "qemu64,enforce";
  for (const auto& [name, feature] : catalog.cpu_features) {
    // qemu takes /proc/cpuinfo's names. Its plainest model has three features beyond x86-64.
    if (absl::c_linear_search(features, name)) {
      absl::StrAppend(&model, ",+", feature.cpuinfo);
    } else if (name == "sse3" || name == "cx16" || name == "sahf") {
      absl::StrAppend(&model, ",-", feature.cpuinfo);
    }
  }
  return model;
}

absl::StatusOr<std::string> CheckUnderEmulation(const AttemptContext& context, LoggedSandbox& sandbox,
                                                const Environment& environment, const SmokeRun& native) {
  static const RE2 kLacking(
      R"((?m)^qemu\S*: (?:warning: TCG doesn't support requested feature: \S+\.|Property '\S+\.)([\w-]+))",
      RE2::Latin1);
  const Catalog& catalog = *context.setup.catalog;
  const v1::Spec& spec = context.assignment.spec();
  const Words promised(spec.isa().begin(), spec.isa().end());
  std::vector<Words> cpus = {promised};
  if (const auto wider = catalog.cpus.find(kDependenciesCpu); wider != catalog.cpus.end()) {
    Words both = promised;
    absl::c_copy(wider->second, std::back_inserter(both));
    both = catalog.WithImpliedFeatures(std::move(both));
    if (both != promised) cpus.push_back(std::move(both));
  }
  for (const Words& cpu : cpus) {
    const SmokeRun run(sandbox, spec, "cpu", environment, UnderQemu(cpu, catalog));
    const absl::Status status = run.Product().status();
    const std::string where = "under qemu, on " + FormatCpu(cpu, catalog);
    if (status.ok()) {
      return absl::StrCat("the product was right ", where,
                          cpu == promised ? "" : "; its Python or a dependency does not run on less");
    }
    if (!IsBuildFailure(status)) return status;
    if (std::string feature; RE2::PartialMatch(run.output(), kLacking, &feature))
      return absl::UnimplementedError("qemu does not emulate " + feature);

    Words argv = SmokeScript(UnderQemu(cpu, catalog), "without", spec);
    const Words packages = absl::StrSplit(Said(native.output(), "dependencies").value_or(""), ',', absl::SkipEmpty());
    absl::c_copy(packages, std::back_inserter(argv));
    const absl::Status control = sandbox.Run({kVerifyStep, argv}, environment);
    if (control.ok()) {
      return BuildFailure(absl::StrCat(where, ", ", status.message(),
                                       IsImport(spec) ? "; if it needs more, name that with --isa" : ""));
    }
    if (!IsBuildFailure(control)) return control;
  }
  // Unless qemu itself is broken.
  const Words argv = {kQemuPath, "-cpu", "max", kEnvironmentPython, "-E", "-s", "-c", "pass"};
  if (const absl::Status runs = sandbox.Run({kVerifyStep, argv}, environment); !runs.ok())
    return IsBuildFailure(runs)
               ? absl::InternalError(absl::StrCat("this worker's qemu does not work: ", runs.message()))
               : runs;
  return absl::UnimplementedError("its Python or a dependency does not run on " + FormatCpu(cpus.back(), catalog));
}

}  // namespace wheelfarm
