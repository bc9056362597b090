#include "common/resolver/official.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/text.h"
#include "common/inspect/compatibility.h"
#include "common/resolver/make_spec.h"
#include "common/spec/label.h"

namespace wheelfarm {
namespace {

// Up to 2.0, the wheel with GPU code is a package of its own.
const OfficialWheels* FindOfficialWheels(const ReleaseRules& rules, bool wants_gpu) {
  const OfficialWheels* found = nullptr;
  for (const OfficialWheels& wheels : rules.catalog.official_wheels) {
    if (wheels.project != rules.project.name || !wheels.pythons_by_release.contains(rules.version)) continue;
    if (wheels.requirements.gpu_code().empty() != wants_gpu) return &wheels;
    if (found == nullptr) found = &wheels;
  }
  return found;
}

// The request's own flags add to each of its machines. Python is judged apart, since a release has several.
std::vector<v1::Machine> MachinesToJudge(const v1::Request& request, const ParsedRequest& parsed,
                                         const Catalog& catalog) {
  std::vector<v1::Machine> machines(request.machines().begin(), request.machines().end());
  if (machines.empty()) machines.emplace_back();
  for (v1::Machine& machine : machines) {
    if (!parsed.wants_gpu) machine.clear_gpus();
    for (const Capability& gpu : parsed.caps) machine.add_gpus()->set_capability(Capability{gpu.number}.Dotted());
    if (!parsed.glibc.empty() && (machine.glibc().empty() || VersionAtLeast(machine.glibc(), parsed.glibc)))
      machine.set_glibc(parsed.glibc);
    if (!parsed.isa || !machine.cpu_features().empty()) continue;
    const std::vector<std::string> features = parsed.AllIsa(catalog);
    machine.add_cpu_features(features.empty() ? "none" : absl::StrJoin(features, " "));
  }
  return machines;
}

v1::Fitness FitnessOfOfficial(const OfficialWheels& wheels, const ReleaseRules& rules, const v1::Request& request,
                              const ParsedRequest& parsed) {
  std::vector<CompatibilityChecker> checkers;
  for (const v1::Machine& machine : MachinesToJudge(request, parsed, rules.catalog)) {
    // ParseRequest has accepted these machines.
    if (auto checker = CompatibilityChecker::For(machine, rules.catalog); checker.ok())
      checkers.push_back(*std::move(checker));
  }
  v1::Fitness fitness = CheckOnEach(checkers, wheels.requirements);
  const std::vector<std::string>& pythons = wheels.pythons_by_release.at(rules.version);
  for (const std::string& python : parsed.python.empty() ? parsed.targets.pythons : std::vector{parsed.python}) {
    if (!absl::c_linear_search(pythons, python))
      fitness.add_reasons(absl::StrCat("it is for Python ", JoinWithAnd(pythons, "or"), ", not ", python));
  }
  if (parsed.wants_gpu && wheels.requirements.gpu_code().empty()) fitness.add_reasons("it has no GPU code");
  if (!parsed.wants_gpu && !wheels.requirements.cuda_libraries().empty())
    fitness.add_reasons("it does not load without CUDA's libraries");
  if (parsed.wants_gpu && !wheels.unfound_libraries.empty()) {
    fitness.add_reasons(absl::StrCat("it does not look where pip puts ", JoinWithAnd(wheels.unfound_libraries),
                                     ", so it ignores the GPU unless LD_LIBRARY_PATH leads there"));
  }
  fitness.set_runs(fitness.reasons().empty());
  return fitness;
}

std::string OfficialPipCommand(const OfficialWheels& wheels, const ReleaseRules& rules, const ParsedRequest& parsed,
                               const std::string& python) {
  const bool has_extra = parsed.wants_gpu && !wheels.extra.empty();
  std::vector<std::string> words = {
      "pip", "install", absl::StrCat(wheels.package, has_extra ? "[" + wheels.extra + "]" : "", "==", rules.version)};
  // Later releases of cuDNN drop older GPUs.
  if (has_extra && !wheels.oldest_cudnn.empty()) words.push_back(wheels.oldest_cudnn);
  v1::Requirements needs = wheels.requirements;
  needs.set_python(python);
  absl::c_copy(DependencyLimits(rules.catalog, rules.project, rules.version, needs), std::back_inserter(words));
  absl::c_copy(parsed.pip, std::back_inserter(words));
  return ShellCommand(words);
}

// Returns what a build would add for the GPUs. If that is nothing, the official wheel serves them as well.
std::vector<std::string> GpuGains(const OfficialWheels& wheels, const ParsedRequest& parsed,
                                  const v1::Fitness& fitness) {
  std::vector<std::string> gains;
  if (!parsed.wants_gpu) return gains;
  const v1::Requirements& needs = wheels.requirements;
  if (fitness.gpu_use() == v1::Fitness::PTX) gains.emplace_back("machine code for the GPU, in place of PTX");
  if (parsed.cuda && !VersionMatches(needs.cuda(), *parsed.cuda))
    gains.push_back(absl::StrCat("CUDA ", *parsed.cuda, " in place of ", needs.cuda()));
  return gains;
}

void AddWhatABuildAdds(const OfficialWheels& wheels, const Catalog& catalog, const ParsedRequest& parsed,
                       const v1::Spec& spec, v1::OfficialWheel& official) {
  if (parsed.wants_gpu && wheels.extra.empty() && !spec.cuda_runtime().packages().empty())
    official.add_build_adds("a pip line that brings its CUDA");
  v1::Spec further;
  for (const std::string& feature : spec.isa()) {
    if (!absl::c_linear_search(wheels.requirements.isa(), feature)) further.add_isa(feature);
  }
  if (!further.isa().empty())
    official.add_build_adds("code for " + absl::StrJoin(LeadingFeatures(further, catalog), " "));
}

bool HasOwnSettings(const ParsedRequest& parsed) {
  return !parsed.configs.empty() || !parsed.features.empty() || !parsed.bazel_flags.empty() || !parsed.cudnn.empty() ||
         !parsed.nccl.empty() || !parsed.compiler.empty() || !parsed.toolchain_patches.empty();
}

}  // namespace

std::optional<v1::OfficialWheel> JudgeOfficialWheel(const ReleaseRules& rules, const v1::Request& request,
                                                    const ParsedRequest& parsed, const v1::Spec* spec) {
  const OfficialWheels* wheels = parsed.source.IsCustom() ? nullptr : FindOfficialWheels(rules, parsed.wants_gpu);
  if (wheels == nullptr) return std::nullopt;
  v1::OfficialWheel official;
  official.set_package(wheels->package);
  official.set_version(rules.version);
  v1::Fitness& fitness = *official.mutable_fitness() = FitnessOfOfficial(*wheels, rules, request, parsed);
  if (!fitness.runs()) return official;
  if (request.machines().empty()) {
    // The checker's notes speak of a profile, and there is none.
    fitness.clear_notes();
    fitness.add_notes(absl::StrCat("it needs ", absl::c_linear_search(wheels->requirements.isa(), "avx") ? "AVX, " : "",
                                   "glibc ", wheels->requirements.glibc(), " and Python ",
                                   JoinWithAnd(wheels->pythons_by_release.at(rules.version), "or"),
                                   "; --for checks a machine"));
  }

  const std::string python = !parsed.python.empty()           ? parsed.python
                             : parsed.targets.pythons.empty() ? rules.release.default_python
                                                              : parsed.targets.pythons.front();
  official.set_pip_command(OfficialPipCommand(*wheels, rules, parsed, python));
  for (const std::string& gain : GpuGains(*wheels, parsed, fitness)) official.add_build_adds(gain);
  if (HasOwnSettings(parsed)) official.add_build_adds("your own settings");
  const bool lacks_cuda = parsed.wants_gpu && wheels->extra.empty();
  official.set_will_do(official.build_adds().empty() && !lacks_cuda);
  if (const v1::Requirements& needs = wheels->requirements; lacks_cuda) {
    fitness.add_notes(absl::StrCat("pip does not bring its CUDA, so the machine must have CUDA ", needs.cuda(),
                                   needs.cudnn().empty() ? "" : " and cuDNN ", needs.cudnn()));
  }
  if (spec != nullptr) AddWhatABuildAdds(*wheels, rules.catalog, parsed, *spec, official);
  return official;
}

std::vector<std::string> DependencyLimits(const Catalog& catalog, const Project& project, const std::string& version,
                                          const v1::Requirements& needs) {
  const Release* release = ReleaseFor(project, {}, version);
  if (release == nullptr) return {};
  v1::Spec spec;
  AddInstallation(ReleaseRules(catalog, project, *release, version), {},
                  {.isa = {needs.isa().begin(), needs.isa().end()}, .python = needs.python()}, spec);
  return {spec.pip_constraints().begin(), spec.pip_constraints().end()};
}

}  // namespace wheelfarm
