#include "common/resolver/constraints.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/text.h"
#include "common/resolver/supply.h"
#include "common/spec/toolchain_parts.h"

namespace wheelfarm {
namespace {

// A hard limit always refuses, a patchable one is waived for a custom source, and a soft one only warns.
enum class Limit { kHard, kPatchable, kSoft };

unsigned ChoicesIn(const BuildCondition& condition) {
  const bool feature = !condition.feature_on.empty() || !condition.feature_off.empty();
  const bool compiler = !condition.compiler.empty() || condition.compiler_version.has_bounds();
  return (condition.cuda.has_bounds() ? kCudaChoice : 0U) | (condition.cudnn.has_bounds() ? kCudnnChoice : 0U) |
         (compiler ? kCompilerChoice : 0U) | (feature ? kFeatureChoice : 0U);
}

class ConstraintChecker {
 public:
  ConstraintChecker(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices, Messages messages)
      : rules_(rules), request_(request), choices_(choices), messages_(messages) {}

  std::vector<Violation> Run() && {
    CheckTargets();
    CheckPrograms();
    if (!choices_.cuda.empty()) CheckToolkit();
    CheckConflicts();
    CheckIsa();
    CheckSwitches();
    CheckSupply();
    return std::move(violations_);
  }

 private:
  template <typename MakeMessage>
  void AddViolation(Limit limit, absl::string_view flag, unsigned depends_on, MakeMessage make_message) {
    Violation::Severity severity = limit == Limit::kSoft ? Violation::kWarning : Violation::kRefusal;
    if (limit == Limit::kPatchable && request_.source.MayLiftLimits()) severity = Violation::kWaived;
    violations_.push_back({severity, flag, depends_on, limit == Limit::kPatchable,
                           messages_ == Messages::kFull ? make_message() : std::string()});
  }

  std::string Compiler() const { return absl::StrCat(choices_.compiler, " ", choices_.compiler_version); }

  void CheckTargets() {
    const TargetMachines& targets = request_.targets;
    if (!targets.foreign_name.empty()) {
      AddViolation(Limit::kHard, "for", 0, [&] {
        return absl::StrCat("the machine ", targets.foreign_name, " is ", targets.foreign_platform,
                            ", and only Linux x86-64 is built");
      });
    }
    if (request_.python.empty() && targets.pythons.size() > 1) {
      AddViolation(Limit::kHard, "python", 0, [&] {
        return absl::StrCat("the machines have Python ", JoinWithAnd(targets.pythons),
                            ", and a wheel is for one; choose with --python");
      });
    }
    if (!choices_.cuda.empty() && !targets.name_without_gpu.empty() && !VersionAtLeast(rules_.version, "1.14")) {
      AddViolation(Limit::kPatchable, "cuda", 0, [&] {
        return absl::StrCat("a CUDA build of ", rules_.Name(), " does not import on ", targets.name_without_gpu,
                            ", which has no GPU");
      });
    }
  }

  void CheckPrograms() {
    const Release& release = rules_.release;
    // A later series may have a later Python or Bazel, and its build says so before it compiles.
    const bool is_later = !VersionAtLeast(VersionPrefix(release.latest, 2), rules_.version);
    if (release.only_these_pythons && !absl::c_linear_search(release.pythons, choices_.python) &&
        !(is_later && VersionAtLeast(choices_.python, release.pythons.back()))) {
      AddViolation(Limit::kPatchable, "python", 0, [&] {
        return absl::StrCat(rules_.Name(), " has no requirements lock for Python ", choices_.python);
      });
    }
    if (!VersionAtLeast(choices_.bazel, release.oldest_bazel) ||
        !(is_later || release.ask_checkout || VersionAtLeast(release.newest_bazel, choices_.bazel))) {
      AddViolation(Limit::kPatchable, "bazel", 0,
                   [&] { return absl::StrCat(rules_.Name(), " does not build with Bazel ", choices_.bazel); });
    }
  }

  void CheckToolkit() {
    const auto found = rules_.catalog.toolkits.find(choices_.cuda);
    if (found == rules_.catalog.toolkits.end()) {
      return AddViolation(Limit::kHard, "cuda", kCudaChoice,
                          [&] { return "the catalog has no CUDA " + choices_.cuda; });
    }
    const Toolkit& toolkit = found->second;
    const auto is_unknown = [&](const Capability& capability) {
      return !absl::c_binary_search(toolkit.caps, capability.number);
    };
    if (absl::c_any_of(choices_.caps, is_unknown)) {
      AddViolation(Limit::kHard, "caps", kCudaChoice, [&] {
        std::vector<std::string> unknown;
        for (const Capability& capability : choices_.caps) {
          if (is_unknown(capability)) unknown.push_back(capability.Dotted() + WhereToFind(capability));
        }
        return absl::StrCat("CUDA ", choices_.cuda, " cannot compile for compute capability ", JoinWithAnd(unknown));
      });
    }
    if (!choices_.nccl.empty() && !rules_.release.hermetic_cuda.empty()) {
      AddViolation(Limit::kPatchable, "nccl", 0, [&] {
        return absl::StrCat(rules_.Name(), " builds its own NCCL for a wheel, whichever is named; leave --nccl out");
      });
    }
    const bool gcc = choices_.compiler == "gcc";
    if ((gcc || choices_.IsOn("nvcc")) &&
        !VersionAtLeast(gcc ? toolkit.newest_gcc : toolkit.newest_clang, choices_.compiler_version)) {
      AddViolation(Limit::kHard, "compiler", kCudaChoice | kCompilerChoice,
                   [&] { return absl::StrCat("the nvcc of CUDA ", choices_.cuda, " does not accept ", Compiler()); });
    }
    CheckDriver(toolkit);
  }

  std::string WhereToFind(const Capability& capability) const {
    if (capability.Dotted() == choices_.cuda) return " (that is the CUDA version; a capability is the GPU's)";
    std::vector<std::string> able = rules_.catalog.versions.at("cuda");
    std::erase_if(able, [&](const std::string& cuda) {
      return !absl::c_binary_search(rules_.catalog.toolkits.at(cuda).caps, capability.number);
    });
    if (able.empty()) return " (no toolkit can)";
    return VersionAtLeast(choices_.cuda, able.front()) ? absl::StrCat(" (last in CUDA ", able.back(), ")")
                                                       : absl::StrCat(" (first in CUDA ", able.front(), ")");
  }

  void CheckDriver(const Toolkit& toolkit) {
    const TargetMachines& targets = request_.targets;
    if (targets.oldest_driver.empty() || VersionAtLeast(targets.oldest_driver, toolkit.driver)) return;
    const bool runs = VersionAtLeast(targets.oldest_driver, toolkit.oldest_driver);
    AddViolation(runs ? Limit::kSoft : Limit::kHard, "cuda", kCudaChoice, [&] {
      const std::string has =
          absl::StrCat("the machine ", targets.oldest_driver_name, " has driver ", targets.oldest_driver);
      return runs ? absl::StrCat(has, ", which runs the machine code of CUDA ", choices_.cuda,
                                 " but not its PTX, as XLA needs; that takes ", toolkit.driver)
                  : absl::StrCat(has, ", and CUDA ", choices_.cuda, " needs driver ", toolkit.oldest_driver,
                                 " or later");
    });
  }

  void CheckConflicts() {
    for (const Conflict* conflict : rules_.conflicts) {
      if (!choices_.Meets(conflict->condition)) continue;
      const Limit refusal = conflict->patchable ? Limit::kPatchable : Limit::kHard;
      AddViolation(conflict->verdict == "refuse" ? refusal : Limit::kSoft, conflict->flag,
                   ChoicesIn(conflict->condition), [&] { return rules_.FormatConflict(*conflict, choices_); });
    }
  }

  void CheckIsa() {
    const bool gcc = choices_.compiler == "gcc";
    for (const auto* feature : choices_.compiler_limited_isa) {
      const std::string& first = gcc ? feature->second.gcc : feature->second.clang;
      if (VersionAtLeast(choices_.compiler_version, first)) continue;
      AddViolation(Limit::kHard, "isa", kCompilerChoice, [&] {
        return absl::StrCat(Compiler(), " lacks -m", feature->first, ", which came in ", choices_.compiler, " ", first);
      });
    }
    for (const auto& lacking : request_.targets.name_by_lacking_feature) {
      if (absl::c_linear_search(rules_.project.min_isa, lacking.first)) {
        AddViolation(Limit::kPatchable, "for", 0, [&] {
          return absl::StrCat(rules_.Name(), " always uses ", lacking.first, ", which ", lacking.second, " lacks");
        });
      }
      if (!absl::c_binary_search(choices_.isa, lacking.first)) continue;
      AddViolation(Limit::kHard, "isa", 0,
                   [&] { return absl::StrCat("the machine ", lacking.second, " lacks ", lacking.first); });
    }
  }

  void CheckSwitches() {
    for (const auto& requested : request_.features) {
      const auto found = rules_.features.find(requested.first);
      if (found == rules_.features.end()) {
        // No patch can lift this, because the farm would not know how to switch the feature.
        if (requested.second)
          AddViolation(Limit::kHard, "feature", 0,
                       [&] { return absl::StrCat(rules_.Name(), " has no switch for ", requested.first); });
      } else if (found->second->gpu && choices_.cuda.empty()) {
        if (requested.second)
          AddViolation(Limit::kHard, "feature", 0, [&] { return requested.first + " is only for a CUDA build"; });
      } else if (found->second->fixed && requested.second != found->second->on_by_default) {
        AddViolation(Limit::kHard, "feature", 0, [&] {
          return absl::StrCat(rules_.Name(), " cannot switch ", requested.first, requested.second ? " on" : " off");
        });
      }
    }
    for (const std::string& name : request_.configs) {
      const auto [first, end] = rules_.catalog.configs.equal_range(name);
      const auto holds = [&](const auto& entry) {
        return entry.second.scope.AppliesTo(rules_.project, rules_.version);
      };
      if (std::any_of(first, end, holds)) continue;
      const bool known = first != end;
      AddViolation(known ? Limit::kPatchable : Limit::kSoft, "config", 0, [&] {
        return known ? absl::StrCat(rules_.Name(), " has no config ", name)
                     : absl::StrCat("the catalog does not know the config ", name,
                                    "; the build fails at once if the source does not either");
      });
    }
  }

  void CheckSupply() {
    // A refused request needs no second reason. The search, though, must count every violation that it might remove.
    const auto is_decisive = [&](const Violation& violation) {
      return violation.severity == Violation::kRefusal && (messages_ == Messages::kFull || violation.depends_on == 0);
    };
    if (absl::c_any_of(violations_, is_decisive)) return;
    for (UnavailablePart& unavailable : FindUnavailableParts(rules_, request_, choices_)) {
      const auto add = [&](absl::string_view flag, unsigned depends_on) {
        AddViolation(Limit::kHard, flag, depends_on, [&] { return std::move(unavailable.message); });
      };
      if (IsCompiler(unavailable.part)) add("compiler", kCompilerChoice);
      if (unavailable.part == "python") add("python", 0);
      if (unavailable.part == "cuda") add("cuda", kCudaChoice);
      if (unavailable.part == "cudnn") add("cudnn", kCudaChoice | kCudnnChoice);
      if (unavailable.part == "glibc") add("glibc", choices_.cuda.empty() ? 0U : kCudaChoice | kCudnnChoice);
    }
  }

  const ReleaseRules& rules_;
  const ParsedRequest& request_;
  const Choices& choices_;
  const Messages messages_;
  std::vector<Violation> violations_;
};

}  // namespace

std::vector<Violation> CheckConstraints(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices,
                                        Messages messages) {
  return ConstraintChecker(rules, request, choices, messages).Run();
}

bool HasRefusal(const std::vector<Violation>& violations, absl::string_view flag) {
  return absl::c_any_of(violations, [&](const Violation& violation) {
    return violation.severity == Violation::kRefusal && (flag.empty() || violation.flag == flag);
  });
}

std::vector<Violation> UntestedWarnings(const ReleaseRules& rules, const ParsedRequest& request,
                                        const Choices& choices) {
  const Release& release = rules.release;
  std::vector<Violation> violations;
  const auto warn = [&](absl::string_view flag, std::string message) {
    violations.push_back({Violation::kWarning, flag, 0, false, std::move(message)});
  };
  const auto compare = [&](absl::string_view flag, bool same, const std::string& chosen, const std::string& tested) {
    if (!same)
      warn(flag, absl::StrCat(rules.project.package, " ", rules.IsUntried() ? release.latest : rules.version,
                              " was tested with ", tested, ", not ", chosen));
  };
  if (rules.IsUntried()) {
    warn("tf", absl::StrCat(rules.Name(), " is newer than the catalog, so it is untried: it is built as ",
                            release.latest, " is, with what its own checkout says"));
  }
  compare("python", absl::c_linear_search(release.pythons, choices.python), choices.python,
          "Python " + JoinWithAnd(release.pythons));
  compare("bazel", CompareVersions(choices.bazel, release.bazel) == 0, choices.bazel, "Bazel " + release.bazel);
  compare("compiler",
          choices.compiler == release.compiler &&
              VersionPrefix(choices.compiler_version, 1) == VersionPrefix(release.compiler_version, 1),
          absl::StrCat(choices.compiler, request.compiler.empty() || !request.compiler_version.empty() ||
                                                 choices.compiler == release.compiler
                                             ? " " + choices.compiler_version
                                             : ""),
          absl::StrCat(release.compiler, " ", release.compiler_version));
  if (!choices.cuda.empty()) compare("cuda", choices.cuda == release.cuda, choices.cuda, "CUDA " + release.cuda);
  if (!choices.cudnn.empty())
    compare("cudnn", CompareVersions(choices.cudnn, release.cudnn) == 0, choices.cudnn, "cuDNN " + release.cudnn);
  if (absl::c_any_of(request.targets.pythons, [&](const std::string& python) { return python != choices.python; })) {
    warn("python",
         absl::StrCat("a machine whose own Python is not ", choices.python, " needs an environment with that one"));
  }
  if (request.source.IsCustom())
    warn("source", "the source is not a plain release, so it is taken to build as " + rules.Name() + " does");
  if (!request.toolchain_patches.empty())
    warn("toolchain-patch", "the toolchain is patched, in copies that only this build sees");
  if (!request.bazel_flags.empty()) warn("bazel-flag", "these flags go to Bazel unchecked");
  return violations;
}

}  // namespace wheelfarm
