#include "coordinator/wheelhouse/wheel_matcher.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>

#include "common/base/status.h"
#include "common/resolver/choices.h"
#include "common/spec/identity.h"

namespace wheelfarm {
namespace {

// A wheel from before `declares_limits` qualifies if its pip line adds nothing that it needs.
bool InstallsByName(const v1::Wheel& wheel) {
  const bool needs_cuda = !wheel.extra().empty() && !wheel.spec().cuda().empty();
  return wheel.declares_limits() || !wheel.has_dependencies() ||
         (wheel.spec().pip_constraints().empty() && !needs_cuda);
}

v1::Requirements WithoutPython(v1::Requirements needs) {
  needs.clear_python();
  return needs;
}

v1::Fitness CheckForIndex(const CompatibilityChecker& checker, const v1::Wheel& wheel) {
  v1::Fitness fitness = checker.Check(WithoutPython(wheel.requirements()));
  if (!checker.has_gpus() && !wheel.requirements().cuda_libraries().empty())
    fitness.add_reasons("it does not load without CUDA's libraries");
  fitness.set_runs(fitness.reasons().empty());
  return fitness;
}

// `known` saves working out the rules of a release for each of its wheels.
bool DiffersFromDefaults(const v1::Spec& spec, const Catalog& catalog,
                         std::map<Candidates::Release, ReleaseRules>& known) {
  const Project* project = catalog.ProjectOfPackage(spec.package());
  const Release* release = project == nullptr ? nullptr : ReleaseFor(*project, {}, spec.version());
  if (release == nullptr || !spec.configs().empty()) return !spec.configs().empty();
  const ReleaseRules& rules =
      known.try_emplace({spec.package(), spec.version()}, catalog, *project, *release, spec.version()).first->second;
  return absl::c_any_of(rules.features, [&](const auto& entry) {
    const FeatureSwitch& feature = *entry.second;
    return (!feature.gpu || !spec.cuda().empty()) &&
           feature.on_by_default != absl::c_linear_search(spec.features(), entry.first);
  });
}

// GPU code that cannot be used only makes a wheel large, and settings such as a debug build are one person's wish.
auto RankOf(const WheelMatch& match) {
  const v1::Wheel& wheel = *match.wheel;
  const bool wastes_gpu_code = match.gpu_use == v1::Fitness::NONE && !wheel.requirements().gpu_code().empty();
  return std::tuple(match.gpu_use, !match.has_own_settings, !wastes_gpu_code, wheel.requirements().isa_size(),
                    -wheel.caveats_size());
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Candidates>> WheelMatcher::Current() {
  ASSIGN_OR_RETURN(const int64_t revision, WheelRevision(database_));
  const MutexLock lock(candidates_mutex_);
  if (candidates_->revision >= revision) return candidates_;
  ASSIGN_OR_RETURN(std::vector<v1::Wheel> wheels, AllWheelsOnIndex(database_));
  auto next = std::make_shared<Candidates>();
  next->revision = revision;
  std::map<Candidates::Release, ReleaseRules> rules;
  for (v1::Wheel& wheel : wheels) {
    if (!IsReleaseBuild(wheel.spec()) || !InstallsByName(wheel)) continue;
    wheels_.AddDerivedFields(wheel);
    if (!IsOnIndex(wheel)) continue;
    wheel.clear_report();
    const std::string needs = WithoutPython(wheel.requirements()).SerializeAsString();
    Candidate& added = next->by_id[wheel.id()];
    added = {std::move(wheel), class_by_requirements_.emplace(needs, class_by_requirements_.size()).first->second};
    const v1::Spec& spec = added.wheel.spec();
    added.has_own_settings = DiffersFromDefaults(spec, catalog_, rules);
    if (added.wheel.state() == v1::Wheel::PUBLISHED)
      next->by_release[{spec.package(), spec.version()}].push_back(&added);
  }
  return candidates_ = std::move(next);
}

absl::StatusOr<WheelMatcher::Verdicts*> WheelMatcher::VerdictsFor(const LabMachine& machine) {
  auto found = verdicts_by_profile_.find(machine.profile_key);
  if (found == verdicts_by_profile_.end()) {
    ASSIGN_OR_RETURN(CompatibilityChecker checker, CompatibilityChecker::For(machine.record.profile(), catalog_));
    found = verdicts_by_profile_.emplace(machine.profile_key, Verdicts{std::move(checker), {}}).first;
  }
  return &found->second;
}

absl::StatusOr<std::vector<WheelMatch>> WheelMatcher::Match(const std::vector<const Candidate*>& candidates,
                                                            const std::vector<const LabMachine*>& machines,
                                                            const std::vector<std::string>& pythons) {
  const MutexLock lock(verdicts_mutex_);
  std::vector<Verdicts*> all_verdicts;
  for (const LabMachine* machine : machines) {
    ASSIGN_OR_RETURN(all_verdicts.emplace_back(), VerdictsFor(*machine));
  }
  const bool has_gpus = absl::c_any_of(all_verdicts, [](const Verdicts* each) { return each->checker.has_gpus(); });
  std::vector<WheelMatch> matches;
  for (const Candidate* candidate : candidates) {
    if (!pythons.empty() && !absl::c_linear_search(pythons, candidate->wheel.spec().python())) continue;
    WheelMatch match{&candidate->wheel, has_gpus ? v1::Fitness::MACHINE_CODE : v1::Fitness::NONE,
                     candidate->has_own_settings};
    const auto runs_there = [&](Verdicts* verdicts) {
      const auto [verdict, is_new] = verdicts->by_class.try_emplace(candidate->requirements_class);
      if (is_new) {
        const v1::Fitness fitness = CheckForIndex(verdicts->checker, candidate->wheel);
        if (fitness.runs()) verdict->second = fitness.gpu_use();
      }
      const std::optional<v1::Fitness::GpuUse> use = verdict->second;
      if (use && verdicts->checker.has_gpus()) match.gpu_use = std::min(match.gpu_use, *use);
      return use.has_value();
    };
    if (absl::c_all_of(all_verdicts, runs_there)) matches.push_back(match);
  }
  absl::c_stable_sort(matches, [](const WheelMatch& a, const WheelMatch& b) { return RankOf(a) > RankOf(b); });
  return matches;
}

std::string WheelMatcher::WhyNotOffered(const v1::Wheel& wheel, const LabMachine& machine) const {
  if (!InstallsByName(wheel)) return "it does not declare the limits on its dependencies";
  const absl::StatusOr<CompatibilityChecker> checker = CompatibilityChecker::For(machine.record.profile(), catalog_);
  if (!checker.ok()) return std::string(checker.status().message());
  const v1::Fitness fitness = CheckForIndex(*checker, wheel);
  if (!fitness.runs()) return absl::StrJoin(fitness.reasons(), "; ");
  const bool lacks_code =
      checker->has_gpus() && !wheel.spec().cuda().empty() && fitness.gpu_use() != v1::Fitness::MACHINE_CODE;
  return lacks_code ? "it lacks machine code for the GPU" : "";
}

}  // namespace wheelfarm
