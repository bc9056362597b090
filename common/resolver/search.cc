#include "common/resolver/search.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>

#include <array>

#include "common/resolver/constraints.h"
#include "common/spec/toolchain_parts.h"

namespace wheelfarm {
namespace {

using Versions = std::vector<std::string>;
// Counts the violations of each severity. A lower score is better.
using Score = std::array<int, 3>;

Score ScoreOf(const std::vector<Violation>& violations) {
  Score score{};
  for (const Violation& violation : violations) ++score.at(violation.severity);
  return score;
}

// Returns the versions that `requested` may stand for, best first.
Versions CandidateVersions(const std::string& requested, const std::string& tested, const Versions& known) {
  if (absl::StrContains(requested, '.')) return {requested};
  Versions versions = NearestFirst(known, tested);
  if (!tested.empty()) {
    std::erase(versions, tested);
    versions.insert(versions.begin(), tested);
  }
  std::erase_if(versions, [&](const std::string& version) { return !VersionMatches(version, requested); });
  return versions.empty() ? Versions{requested} : versions;
}

// Tries each candidate CUDA version, and for each greedily improves the cuDNN, the compiler and the feature switches.
class Search {
 public:
  Search(const ReleaseRules& rules, const ParsedRequest& request)
      : rules_(rules), request_(request), gpu_(request.wants_gpu) {
    const Release& release = rules.release;
    const auto& known = rules.catalog.versions;
    cudas_ = gpu_ ? CandidateVersions(request.cuda.value_or(""), release.cuda, known.at("cuda")) : Versions{""};
    cudnns_ = gpu_ && !release.cudnn.empty() ? CandidateVersions(request.cudnn, release.cudnn, known.at("cudnn"))
                                             : Versions{""};
    for (const std::string& kind : {release.compiler, std::string(release.compiler == "gcc" ? "clang" : "gcc")}) {
      if (!request.compiler.empty() && kind != request.compiler) continue;
      // Only a release that was tested with clang gets clang by default.
      if (request.compiler.empty() && kind == "clang" && kind != release.compiler) continue;
      const std::string tested = kind == release.compiler ? release.compiler_version : "";
      for (std::string& version : CandidateVersions(request.compiler_version, tested, known.at(kind)))
        compilers_.emplace_back(kind, std::move(version));
    }
    SetFixedChoices();
  }

  // With `stop_at_first`, the search ends at the first choices that are not refused.
  std::pair<Choices, Score> Run(bool stop_at_first) {
    const unsigned open = (cudnns_.size() > 1 ? kCudnnChoice : 0U) | (compilers_.size() > 1 ? kCompilerChoice : 0U) |
                          (switchable_.empty() ? 0U : kFeatureChoice);
    std::optional<std::pair<Choices, Score>> best;
    for (const std::string& cuda : cudas_) {
      if (stop_at_first && best && !CompilesTheCaps(cuda)) continue;
      Reset(cuda);
      const bool always_refused = IsRefusedRegardlessOf(open | kCudaChoice);
      if (!stop_at_first || (HasRefusal(violations_) && !IsRefusedRegardlessOf(open))) Improve();
      const Score score = ScoreOf(violations_);
      if (!best || score < best->second) best.emplace(choices_, score);
      if (score == Score{} || (stop_at_first && (always_refused || score[Violation::kRefusal] == 0))) break;
    }
    return *best;
  }

 private:
  void SetFixedChoices() {
    const Release& release = rules_.release;
    choices_.python = request_.targets.pythons.empty() ? release.default_python : request_.targets.pythons.back();
    if (!request_.python.empty()) choices_.python = request_.python;
    // A major version alone leaves the choice to the toolchain, unless the release pins one within it.
    const bool pinned = release.oldest_bazel == release.newest_bazel && VersionMatches(release.bazel, request_.bazel);
    const bool means_tested = request_.bazel.empty() || pinned || request_.bazel + ".0" == release.bazel;
    choices_.bazel = means_tested ? release.bazel : request_.bazel;
    choices_.SetIsa(request_.isa.value_or(Versions()), rules_.catalog);
    for (const auto& [name, feature] : rules_.features) {
      if (feature->gpu && !gpu_) continue;
      const auto requested = request_.features.find(name);
      choices_.features[name] = requested == request_.features.end() ? feature->on_by_default : requested->second;
      if (feature->yields && requested == request_.features.end()) switchable_.push_back(feature);
    }
    if (!gpu_) return;
    choices_.nccl = request_.nccl;
    choices_.caps = request_.caps;
    for (const int number : request_.targets.caps) AddCapability(choices_.caps, {number});
  }

  bool CompilesTheCaps(const std::string& cuda) const {
    const auto toolkit = rules_.catalog.toolkits.find(cuda);
    return toolkit != rules_.catalog.toolkits.end() && absl::c_all_of(choices_.caps, [&](const Capability& capability) {
             return absl::c_binary_search(toolkit->second.caps, capability.number);
           });
  }

  void Reset(const std::string& cuda) {
    choices_.cuda = cuda;
    choices_.cudnn = cudnns_.front();
    std::tie(choices_.compiler, choices_.compiler_version) = compilers_.front();
    for (const FeatureSwitch* feature : switchable_) choices_.features[feature->name] = feature->on_by_default;
    violations_ = CheckConstraints(rules_, request_, choices_);
  }

  bool IsRefusedRegardlessOf(unsigned open) const {
    return absl::c_any_of(violations_, [&](const Violation& violation) {
      return violation.severity == Violation::kRefusal && (violation.depends_on & open) == 0;
    });
  }

  // Puts `value` in `slot` if that improves the score, and otherwise leaves `slot` as it was.
  template <typename Slot, typename Value>
  void Try(unsigned choice, Slot&& slot, const Value& value) {
    if (absl::c_none_of(violations_, [&](const Violation& violation) { return (violation.depends_on & choice) != 0; }))
      return;
    const Value before = slot;
    slot = value;
    if (std::vector<Violation> violations = CheckConstraints(rules_, request_, choices_);
        ScoreOf(violations) < ScoreOf(violations_)) {
      violations_ = std::move(violations);
    } else {
      slot = before;
    }
  }

  void Improve() {
    for (const std::string& cudnn : cudnns_) Try(kCudnnChoice, choices_.cudnn, cudnn);
    for (const auto& compiler : compilers_)
      Try(kCompilerChoice, std::tie(choices_.compiler, choices_.compiler_version), compiler);
    for (const FeatureSwitch* feature : switchable_)
      Try(kFeatureChoice, choices_.features[feature->name], !feature->on_by_default);
  }

  const ReleaseRules& rules_;
  const ParsedRequest& request_;
  const bool gpu_;
  Versions cudas_;
  Versions cudnns_;
  std::vector<std::tuple<std::string, std::string>> compilers_;
  std::vector<const FeatureSwitch*> switchable_;
  Choices choices_;
  std::vector<Violation> violations_;
};

// Adds each optional capability and CPU feature that causes no further violation.
void AddOptional(const ReleaseRules& rules, const ParsedRequest& request, const Score& score, Choices& choices) {
  const auto accept_if_no_worse = [&](Choices more) {
    if (ScoreOf(CheckConstraints(rules, request, more)) <= score) choices = std::move(more);
  };
  std::vector<int> caps = request.optional_caps;
  for (const GpuKind& kind : rules.catalog.gpus) {
    if (choices.caps.empty() && kind.by_default) caps.push_back(kind.capability);
  }
  for (const int number : caps) {
    Choices more = choices;
    AddCapability(more.caps, {number});
    if (!choices.cuda.empty()) accept_if_no_worse(std::move(more));
  }
  for (const std::string& feature : request.isa ? request.optional_isa : request.targets.isa) {
    Choices more = choices;
    more.isa.push_back(feature);
    more.SetIsa(rules.catalog.WithImpliedFeatures(more.isa), rules.catalog);
    accept_if_no_worse(std::move(more));
  }
}

}  // namespace

void AddCapability(std::vector<Capability>& caps, Capability capability) {
  const auto position =
      absl::c_find_if(caps, [&](const Capability& other) { return other.number >= capability.number; });
  if (position == caps.end() || position->number != capability.number) caps.insert(position, capability);
}

Choices FindBestChoices(const ReleaseRules& rules, const ParsedRequest& request) {
  auto [choices, score] = Search(rules, request).Run(/*stop_at_first=*/false);
  if (score[Violation::kRefusal] == 0) AddOptional(rules, request, score, choices);
  return choices;
}

bool IsSatisfiable(const ReleaseRules& rules, const ParsedRequest& request) {
  return Search(rules, request).Run(/*stop_at_first=*/true).second[Violation::kRefusal] == 0;
}

Versions EquivalentCompilers(const ReleaseRules& rules, const ParsedRequest& request, Choices choices) {
  // A worker's own toolchain may have a version that the farm cannot get.
  ParsedRequest installed = request;
  installed.toolchain = kHostToolchain;
  const int warnings = ScoreOf(CheckConstraints(rules, installed, choices))[Violation::kWarning];
  Versions versions = rules.catalog.versions.at(choices.compiler);
  std::erase_if(versions, [&](const std::string& version) {
    choices.compiler_version = version;
    const Score score = ScoreOf(CheckConstraints(rules, installed, choices));
    return score[Violation::kRefusal] > 0 || score[Violation::kWarning] > warnings;
  });
  return versions;
}

Versions WorkingValues(const ReleaseRules& rules, const ParsedRequest& request, Choices choices, absl::string_view flag,
                       Versions candidates) {
  std::erase_if(candidates, [&](const std::string& value) {
    if (flag == "cuda") choices.cuda = value;
    if (flag == "cudnn") choices.cudnn = value;
    if (flag == "python") choices.python = value;
    if (flag == "compiler") choices.compiler_version = value;
    if (flag == "caps") choices.caps = {Capability::Parse(value).value_or(Capability())};
    const std::vector<Violation> violations = CheckConstraints(rules, request, choices);
    // A toolkit must also suit the GPUs, and a compiler the CPU features.
    const auto is_about_hardware = [&](const Violation& violation) {
      return violation.severity == Violation::kRefusal &&
             ((flag == "cuda" && violation.flag == "caps" && (violation.depends_on & kCudaChoice) != 0) ||
              (flag == "compiler" && violation.flag == "isa" && (violation.depends_on & kCompilerChoice) != 0));
    };
    return HasRefusal(violations, flag) || absl::c_any_of(violations, is_about_hardware);
  });
  return candidates;
}

Choices WithOldestCudnn(const ReleaseRules& rules, const ParsedRequest& request, Choices choices) {
  const auto toolkit = rules.catalog.toolkits.find(choices.cuda);
  if (choices.cudnn.empty() || absl::StrContains(request.cudnn, '.') || toolkit == rules.catalog.toolkits.end())
    return choices;
  const std::vector<Violation> before = CheckConstraints(rules, request, choices);
  if (HasRefusal(before)) return choices;

  const bool hermetic = !rules.release.hermetic_cudnn.empty() && request.toolchain_patches.empty();
  std::vector<std::string> versions = hermetic ? rules.release.hermetic_cudnn : toolkit->second.cudnns;
  for (std::string& version : versions) version = VersionPrefix(version, 2);
  for (const std::string& version : NearestFirst(versions, rules.release.cudnn)) {
    if (!VersionMatches(version, VersionPrefix(choices.cudnn, 1))) continue;
    Choices other = choices;
    other.cudnn = version;
    if (const auto after = CheckConstraints(rules, request, other); !HasRefusal(after) && after.size() <= before.size())
      return other;
  }
  return choices;
}

std::string CudnnForImport(const ReleaseRules& rules, Choices choices, const std::string& claimed) {
  const auto toolkit = rules.catalog.toolkits.find(choices.cuda);
  if (claimed.empty() || absl::StrContains(claimed, '.') || toolkit == rules.catalog.toolkits.end()) return claimed;
  std::string newest = claimed;
  for (const std::string& version : toolkit->second.cudnn_packages) {
    choices.cudnn = version;
    const auto rules_it_out = [&](const Conflict* conflict) {
      return conflict->flag == "cudnn" && !conflict->patchable && choices.Meets(conflict->condition);
    };
    if (VersionMatches(version, claimed) && absl::c_none_of(rules.conflicts, rules_it_out)) newest = version;
  }
  return newest;
}

}  // namespace wheelfarm
