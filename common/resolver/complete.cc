#include "common/resolver/complete.h"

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
  for (const Violation& violation : violations) ++score.at(violation.weight);
  return score;
}

// Returns the versions that `requested` may stand for, best first.
Versions Candidates(const std::string& asked, const std::string& tested, const Versions& known) {
  if (absl::StrContains(asked, '.')) return {asked};
  Versions versions = NearestFirst(known, tested);
  if (!tested.empty()) {
    std::erase(versions, tested);
    versions.insert(versions.begin(), tested);
  }
  std::erase_if(versions, [&](const std::string& version) { return !VersionMatches(version, asked); });
  return versions.empty() ? Versions{asked} : versions;
}

class Search {
 public:
  Search(const ReleaseRules& rules, const ParsedRequest& request)
      : rules_(rules), request_(request), gpu_(request.wants_gpu) {
    const Release& release = rules.release;
    const auto& known = rules.catalog.versions;
    cudas_ = gpu_ ? Candidates(request.cuda.value_or(""), release.cuda, known.at("cuda")) : Versions{""};
    cudnns_ =
        gpu_ && !release.cudnn.empty() ? Candidates(request.cudnn, release.cudnn, known.at("cudnn")) : Versions{""};
    for (const std::string& kind : {release.compiler, std::string(release.compiler == "gcc" ? "clang" : "gcc")}) {
      if (!request.compiler.empty() && kind != request.compiler) continue;
      // Only a release that was tested with clang gets clang by default.
      if (request.compiler.empty() && kind == "clang" && kind != release.compiler) continue;
      const std::string tested = kind == release.compiler ? release.compiler_version : "";
      for (std::string& version : Candidates(request.compiler_version, tested, known.at(kind)))
        compilers_.emplace_back(kind, std::move(version));
    }
    SetFixedChoices();
  }

  // With `stop_at_first`, the search ends at the first choices that are not refused.
  std::pair<Choices, Score> Run(bool any_will_do) {
    const unsigned open = (cudnns_.size() > 1 ? kCudnnChoice : 0U) | (compilers_.size() > 1 ? kCompilerChoice : 0U) |
                          (yielding_.empty() ? 0U : kFeatureChoice);
    std::optional<std::pair<Choices, Score>> best;
    for (const std::string& cuda : cudas_) {
      if (any_will_do && best && !CompilesTheCaps(cuda)) continue;
      Reset(cuda);
      const bool hopeless = RefusedWhatever(open | kCudaChoice);
      if (!any_will_do || (Refuses(objections_) && !RefusedWhatever(open))) Improve();
      const Score score = ScoreOf(objections_);
      if (!best || score < best->second) best.emplace(choices_, score);
      if (score == Score{} || (any_will_do && (hopeless || score[Violation::kRefusal] == 0))) break;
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
      const auto asked = request_.features.find(name);
      choices_.features[name] = asked == request_.features.end() ? feature->on_by_default : asked->second;
      if (feature->yields && asked == request_.features.end()) yielding_.push_back(feature);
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
    for (const Feature* feature : yielding_) choices_.features[feature->name] = feature->on_by_default;
    objections_ = CheckConstraints(rules_, request_, choices_);
  }

  bool RefusedWhatever(unsigned open) const {
    return absl::c_any_of(objections_, [&](const Violation& violation) {
      return violation.weight == Violation::kRefusal && (violation.involves & open) == 0;
    });
  }

  // Puts `value` in `slot` if that improves the score, and otherwise leaves `slot` as it was.
  template <typename Slot, typename Value>
  void Try(unsigned choice, Slot&& slot, const Value& value) {
    if (absl::c_none_of(objections_, [&](const Violation& violation) { return (violation.involves & choice) != 0; }))
      return;
    const Value before = slot;
    slot = value;
    if (std::vector<Violation> violations = CheckConstraints(rules_, request_, choices_);
        ScoreOf(violations) < ScoreOf(objections_)) {
      objections_ = std::move(violations);
    } else {
      slot = before;
    }
  }

  void Improve() {
    for (const std::string& cudnn : cudnns_) Try(kCudnnChoice, choices_.cudnn, cudnn);
    for (const auto& compiler : compilers_)
      Try(kCompilerChoice, std::tie(choices_.compiler, choices_.compiler_version), compiler);
    for (const Feature* feature : yielding_)
      Try(kFeatureChoice, choices_.features[feature->name], !feature->on_by_default);
  }

  const ReleaseRules& rules_;
  const ParsedRequest& request_;
  const bool gpu_;
  Versions cudas_;
  Versions cudnns_;
  std::vector<std::tuple<std::string, std::string>> compilers_;
  std::vector<const Feature*> yielding_;
  Choices choices_;
  std::vector<Violation> objections_;
};

// Adds each optional capability and CPU feature that causes no further violation.
void AddOptional(const ReleaseRules& rules, const ParsedRequest& request, const Score& score, Choices& choices) {
  const auto keep_if_harmless = [&](Choices more) {
    if (ScoreOf(CheckConstraints(rules, request, more)) <= score) choices = std::move(more);
  };
  std::vector<int> caps = request.optional_caps;
  for (const GpuKind& kind : rules.catalog.gpus) {
    if (choices.caps.empty() && kind.by_default) caps.push_back(kind.capability);
  }
  for (const int number : caps) {
    Choices more = choices;
    AddCapability(more.caps, {number});
    if (!choices.cuda.empty()) keep_if_harmless(std::move(more));
  }
  for (const std::string& feature : request.isa ? request.optional_isa : request.targets.isa) {
    Choices more = choices;
    more.isa.push_back(feature);
    more.SetIsa(rules.catalog.WithImpliedFeatures(more.isa), rules.catalog);
    keep_if_harmless(std::move(more));
  }
}

}  // namespace

void AddCapability(std::vector<Capability>& caps, Capability capability) {
  const auto place = absl::c_find_if(caps, [&](const Capability& other) { return other.number >= capability.number; });
  if (place == caps.end() || place->number != capability.number) caps.insert(place, capability);
}

Choices Complete(const ReleaseRules& rules, const ParsedRequest& request) {
  auto [choices, score] = Search(rules, request).Run(/*any_will_do=*/false);
  if (score[Violation::kRefusal] == 0) AddOptional(rules, request, score, choices);
  return choices;
}

bool CanWork(const ReleaseRules& rules, const ParsedRequest& request) {
  return Search(rules, request).Run(/*any_will_do=*/true).second[Violation::kRefusal] == 0;
}

Versions EqualCompilers(const ReleaseRules& rules, const ParsedRequest& request, Choices choices) {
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
    const auto is_of_the_hardware = [&](const Violation& violation) {
      return violation.weight == Violation::kRefusal &&
             ((flag == "cuda" && violation.flag == "caps" && (violation.involves & kCudaChoice) != 0) ||
              (flag == "compiler" && violation.flag == "isa" && (violation.involves & kCompilerChoice) != 0));
    };
    return Refuses(violations, flag) || absl::c_any_of(violations, is_of_the_hardware);
  });
  return candidates;
}

}  // namespace wheelfarm
