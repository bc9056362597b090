#include "common/inspect/compatibility.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/inspect/gpu_coverage.h"
#include "common/request/fields.h"
#include "common/spec/identity.h"
#include "common/spec/label.h"

namespace wheelfarm {

absl::StatusOr<CompatibilityChecker> CompatibilityChecker::For(const v1::Machine& machine, const Catalog& catalog) {
  v1::Request request;
  *request.add_machines() = machine;
  ParsedRequest parsed;
  RETURN_IF_ERROR(ParseMachines(request, catalog, parsed));
  return CompatibilityChecker(machine, std::move(parsed.targets), catalog);
}

v1::Fitness CompatibilityChecker::Check(const v1::Requirements& wheel) const {
  v1::Fitness fitness;
  fitness.set_machine(machine_.name());
  if (!wheel.platform().empty() && (wheel.platform() == "linux-x86_64") != targets_.foreign_name.empty()) {
    fitness.add_reasons(absl::StrCat("it is for ", wheel.platform(), ", and the machine is ",
                                     targets_.foreign_name.empty() ? "linux-x86_64" : targets_.foreign_platform));
  } else if (!wheel.platform().empty() && !targets_.foreign_name.empty()) {
    fitness.add_reasons("only machines with Linux on x86-64 can be judged");
  } else {
    CheckSystem(wheel, fitness);
    CheckGpus(wheel, fitness);
  }
  fitness.set_runs(fitness.reasons().empty());
  return fitness;
}

void CompatibilityChecker::CheckSystem(const v1::Requirements& wheel, v1::Fitness& fitness) const {
  std::vector<std::string> unknown;
  const auto compare = [&](const char* what, const std::string& needed, const std::string& has, bool exact) {
    if (needed.empty()) return;
    if (has.empty()) {
      unknown.push_back(absl::StrCat(what, needed));
    } else if (exact ? CompareVersions(has, needed) != 0 : !VersionAtLeast(has, needed)) {
      fitness.add_reasons(absl::StrCat("it needs ", what, needed, ", and the machine has ", has));
    }
  };
  compare("Python ", wheel.python(), machine_.python(), /*exact=*/true);
  compare("glibc ", wheel.glibc(), machine_.glibc(), /*exact=*/false);
  compare("a libstdc++ with GLIBCXX_", wheel.glibcxx(), machine_.glibcxx(), /*exact=*/false);

  v1::Spec lacking;
  for (const std::string& feature : wheel.isa()) {
    if (machine_.cpu_features().empty() || targets_.name_by_lacking_feature.contains(feature)) lacking.add_isa(feature);
  }
  if (const std::string features = JoinWithAnd(LeadingFeatures(lacking, catalog_)); !features.empty()) {
    machine_.cpu_features().empty() ? unknown.push_back(features)
                                    : fitness.add_reasons("it needs " + features + ", which the CPU lacks");
  }
  if (!wheel.lacking_libraries().empty()) {
    fitness.add_reasons(
        absl::StrCat("it needs ", absl::StrJoin(wheel.lacking_libraries(), ", "), ", which it does not carry"));
  }
  if (!unknown.empty()) fitness.add_notes("it needs " + JoinWithAnd(unknown) + ", of which the profile says nothing");
}

void CompatibilityChecker::CheckGpus(const v1::Requirements& wheel, v1::Fitness& fitness) const {
  if (wheel.links_driver() && targets_.caps.empty() && machine_.gpu_driver().empty()) {
    fitness.add_reasons("it does not load without NVIDIA's driver, and the machine has none");
    return;
  }
  if (!wheel.cuda_libraries().empty())
    fitness.add_notes(absl::StrCat("it does not load without ", absl::StrJoin(wheel.cuda_libraries(), ", ")));
  if (wheel.gpu_code().empty() || targets_.caps.empty()) {
    if (!targets_.caps.empty()) fitness.add_notes("it has no GPU code, so it uses the CPU alone");
    if (!wheel.gpu_code().empty()) fitness.add_notes("the machine has no GPU, so it uses the CPU alone");
    return;
  }
  fitness.set_gpu_use(v1::Fitness::MACHINE_CODE);
  for (const int number : targets_.caps) {
    const GpuCoverage coverage(wheel.gpu_code(), {number});
    const std::string gpu = "a GPU of capability " + Capability{number}.Dotted();
    const std::string lacking = absl::StrCat(coverage.without_any, " of its ", coverage.containers, " containers");
    fitness.set_gpu_use(std::min(fitness.gpu_use(), coverage.Use()));
    if (coverage.without_any == coverage.containers) {
      fitness.add_reasons(
          absl::StrCat("it has no code for ", gpu, ", only ", absl::StrJoin(AllTargets(wheel.gpu_code()), ", ")));
    } else if (coverage.without_any > 0) {
      *(coverage.Use() == v1::Fitness::NONE ? fitness.add_reasons() : fitness.add_notes()) =
          absl::StrCat(lacking, " have no code for ", gpu);
    }
    if (coverage.Use() == v1::Fitness::PTX)
      fitness.add_notes("it has only PTX for " + gpu + ", so its first start can take half an hour");
    CheckCudnn(wheel, {number}, fitness);
  }
  CheckDriver(wheel, fitness);
}

void CompatibilityChecker::CheckCudnn(const v1::Requirements& wheel, Capability gpu, v1::Fitness& fitness) const {
  if (wheel.cudnn().empty()) return;
  // A wheel accepts every later cuDNN of its major version, and pip takes the newest that it may.
  const std::string newest = VersionPrefix(wheel.cudnn(), 1) + ".999";
  for (const Conflict& conflict : catalog_.conflicts) {
    const BuildCondition& when = conflict.condition;
    if (conflict.patchable || conflict.verdict != "refuse" || !when.cudnn.has_bounds() || !when.caps.has_bounds() ||
        !when.caps.Contains(gpu.Dotted())) {
      continue;
    }
    if (when.cudnn.Contains(wheel.cudnn())) {
      return fitness.add_reasons(
          absl::StrCat("it needs cuDNN ", wheel.cudnn(), ", which has no code for a GPU of capability ", gpu.Dotted()));
    }
    if (when.cudnn.Contains(newest)) {
      fitness.add_notes(absl::StrCat("it needs an early cuDNN ", VersionPrefix(wheel.cudnn(), 1),
                                     ", as its pip line brings: the newest has no code for a GPU of capability ",
                                     gpu.Dotted()));
    }
  }
}

void CompatibilityChecker::CheckDriver(const v1::Requirements& wheel, v1::Fitness& fitness) const {
  const auto toolkit = catalog_.toolkits.find(wheel.cuda());
  if (toolkit == catalog_.toolkits.end() || machine_.gpu_driver().empty()) {
    fitness.add_notes(machine_.gpu_driver().empty() ? "the profile names no driver, so that was not judged"
                                                    : "its CUDA is unknown, so the driver was not judged");
    return;
  }
  const bool needs_ptx = fitness.gpu_use() == v1::Fitness::PTX;
  const std::string& min_driver = needs_ptx ? toolkit->second.driver : toolkit->second.oldest_driver;
  if (VersionAtLeast(machine_.gpu_driver(), min_driver)) return;
  fitness.add_reasons(absl::StrCat("its CUDA ", wheel.cuda(), needs_ptx ? " PTX" : "", " needs driver ", min_driver,
                                   ", and the machine has ", machine_.gpu_driver()));
}

v1::Fitness CheckOnEach(const std::vector<CompatibilityChecker>& machines, const v1::Requirements& wheel) {
  v1::Fitness all;
  all.set_gpu_use(v1::Fitness::MACHINE_CODE);
  bool any_has_gpus = false;
  for (const CompatibilityChecker& machine : machines) {
    const v1::Fitness one = machine.Check(wheel);
    const std::string where = machines.size() == 1 ? "" : absl::StrCat("on ", one.machine(), " ");
    for (const std::string& reason : one.reasons()) all.add_reasons(where + reason);
    for (const std::string& note : one.notes()) all.add_notes(where + note);
    absl::StrAppend(all.mutable_machine(), all.machine().empty() ? "" : ", ", one.machine());
    if (!machine.has_gpus()) continue;
    any_has_gpus = true;
    all.set_gpu_use(std::min(all.gpu_use(), one.gpu_use()));
  }
  if (!any_has_gpus) all.set_gpu_use(v1::Fitness::NONE);
  all.set_runs(all.reasons().empty());
  return all;
}

}  // namespace wheelfarm
