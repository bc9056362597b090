#include "worker/verify/emulation.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/identity.h"
#include "common/spec/label.h"
#include "worker/verify/install.h"

namespace wheelfarm {
namespace {

using Strings = std::vector<std::string>;

// Recent NumPy wheels and some distributions are built for it.
constexpr const char* kDependenciesCpu = "x86-64-v2";

// qemu would write a core file of gigabytes.
Strings UnderQemu(const Strings& features, const Catalog& catalog) {
  Strings argv = {"sh", "-c", R"(ulimit -c 0; exec "$@")", "sh", kQemuPath, "-cpu", QemuModel(features, catalog)};
  // Some of glibc's routines for AVX2, as in 2.41, use BMI2 without checking for it, since every real CPU has both.
  if (absl::c_linear_search(features, "avx2") && !absl::c_linear_search(features, "bmi2"))
    argv.insert(argv.end(), {"-E", "GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2"});
  return argv;
}

std::string FormatCpu(const Strings& features, const Catalog& catalog) {
  v1::Spec spec;
  spec.mutable_isa()->Assign(features.begin(), features.end());
  return features.empty() ? "a plain x86-64 CPU" : "a CPU with just " + JoinWithAnd(LeadingFeatures(spec, catalog));
}

}  // namespace

std::string QemuModel(const Strings& features, const Catalog& catalog) {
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

absl::StatusOr<std::string> CheckUnderEmulation(StepSandbox& sandbox, const v1::Spec& spec, const Catalog& catalog,
                                                const Environment& environment, const SmokeRun& native) {
  static const RE2 kUnsupportedFeature(
      R"((?m)^qemu\S*: (?:warning: TCG doesn't support requested feature: \S+\.|Property '\S+\.)([\w-]+))",
      RE2::Latin1);

  const Strings promised(spec.isa().begin(), spec.isa().end());
  std::vector<Strings> cpus = {promised};
  if (const auto wider = catalog.cpus.find(kDependenciesCpu); wider != catalog.cpus.end()) {
    Strings both = promised;
    absl::c_copy(wider->second, std::back_inserter(both));
    both = catalog.WithImpliedFeatures(std::move(both));
    if (both != promised) cpus.push_back(std::move(both));
  }
  for (const Strings& cpu : cpus) {
    const SmokeRun run(sandbox, spec, "cpu", environment, UnderQemu(cpu, catalog));
    const absl::Status status = run.Product().status();
    const std::string where = "under qemu, on " + FormatCpu(cpu, catalog);
    if (status.ok()) {
      return absl::StrCat("the product was right ", where,
                          cpu == promised ? "" : "; its Python or a dependency does not run on less");
    }
    if (!IsBuildFailure(status)) return status;
    if (std::string feature; RE2::PartialMatch(run.output(), kUnsupportedFeature, &feature))
      return absl::UnimplementedError("qemu does not emulate " + feature);

    Strings argv = SmokeScript(UnderQemu(cpu, catalog), "without", spec);
    const Strings packages =
        absl::StrSplit(ReportedValue(native.output(), "dependencies").value_or(""), ',', absl::SkipEmpty());
    absl::c_copy(packages, std::back_inserter(argv));
    const absl::Status control = sandbox.Run({kVerifyStep, argv}, environment);
    if (control.ok()) {
      return BuildFailure(absl::StrCat(where, ", ", status.message(),
                                       IsImport(spec) ? "; if it needs more, name that with --isa" : ""));
    }
    if (!IsBuildFailure(control)) return control;
  }
  // Python runs on none of these CPUs. That is no fault of the worker's, unless qemu itself is broken.
  const Strings argv = {kQemuPath, "-cpu", "max", kEnvironmentPython, "-E", "-s", "-c", "pass"};
  if (const absl::Status runs = sandbox.Run({kVerifyStep, argv}, environment); !runs.ok())
    return IsBuildFailure(runs)
               ? absl::InternalError(absl::StrCat("this worker's qemu does not work: ", runs.message()))
               : runs;
  return absl::UnimplementedError("its Python or a dependency does not run on " + FormatCpu(cpus.back(), catalog));
}

}  // namespace wheelfarm
