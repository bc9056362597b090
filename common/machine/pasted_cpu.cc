#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/machine/pasted_parts.h"
#include "common/machine/probe.h"

namespace wheelfarm {
namespace {

using Names = std::vector<std::string>;

constexpr std::size_t kMaxWordsBytes = 1000;
constexpr std::size_t kMaxCpusNamed = 4;

Names KnownFlags(const std::string& flags, const Catalog& catalog) {
  return ParseCpuFeatures("flags: " + flags, catalog);
}

Names FlagsIn(const std::string& line) {
  return absl::StrSplit(line, absl::ByAnyChar(" \t:,'\"[]="), absl::SkipEmpty());
}

template <typename Item>
void Append(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

// TensorFlow names the features that the CPU has and it does not use, and one that it needs and the CPU lacks.
std::optional<std::string> FeaturesInLog(const std::string& line) {
  static const RE2 kLacks(R"(compiled to use (\S+) instructions, but these aren.{1,3}t available)");
  static const RE2 kHas(R"(wasn.{1,3}t compiled to use (\S+) instructions, but these are available)");
  static const RE2 kHasAll(
      R"((?:not compiled to use|performance-critical operations|enable the following instructions): +([\w. ]+))");
  std::string features;
  if (RE2::PartialMatch(line, kLacks, &features)) return "no " + features;
  if (RE2::PartialMatch(line, kHas, &features) || RE2::PartialMatch(line, kHasAll, &features)) return features;
  return std::nullopt;
}

}  // namespace

// The labels of lscpu are translated, and lshw has its own, so the list is known by its words.
bool PastedCpu::ReadFlags(const std::string& line) {
  static const RE2 kFlags(R"(\bfpu\b.*\b(?:vme|tsc|cmov|mmx|sse\w*|avx\w*)\b|:\s*fpu\b|\bcmov\b.*\bsse2\b)");
  static const RE2 kMoreFlags(R"(\s*[a-z0-9_][a-z0-9_ \t-]*)");
  static const RE2 kProse(R"(\b(?:no|not|non|noavx|without|lacks|grep)\b)");
  Names words = FlagsIn(LowerAndTrim(line));
  if (RE2::PartialMatch(LowerAndTrim(line), kFlags)) {
    in_flags_ = true;
    flag_lists_.push_back(std::move(words));
    return true;
  }
  in_flags_ = in_flags_ && RE2::FullMatch(line, kMoreFlags) && !RE2::PartialMatch(line, kProse);
  if (!in_flags_) return false;
  // On a terminal, lscpu breaks its list into lines, also in the middle of a word.
  Names& flags = flag_lists_.back();
  if (!KnownFlags(flags.back() + words.front(), catalog_).empty()) {
    words.front().insert(0, flags.back());
    flags.pop_back();
  }
  Append(flags, words);
  return true;
}

// Returns whether the line said anything about the CPU.
absl::StatusOr<bool> PastedCpu::Read(const std::string& line) {
  // A chipset is named after the dearest CPU that it fits, and a host may be named after anything.
  static const RE2 kIrrelevant(
      R"(\w\w:\w\w\.\d |controller|registers|root port|\bpcie?\b|\bdram\b|v\d/|/xeon|^linux \S+ \d|^vulnerability)");
  static const RE2 kLabel(
      R"(^\W*(?:cpu|cpu[ _]\w+|processor|model name|flags|features|isa|instruction sets?|extensions)\W*?[:=|](.*))");
  if (ReadFlags(line)) return true;
  const std::string lower = LowerAndTrim(line.substr(0, kMaxWordsBytes));
  if (const std::optional<std::string> features = FeaturesInLog(lower)) return ReadWords(*features, true);
  if (RE2::PartialMatch(lower, kIrrelevant)) return false;
  std::string value;
  return RE2::PartialMatch(lower, kLabel, &value) ? ReadWords(value, true) : ReadWords(lower, false);
}

// In prose, "AVX" may be what a wheel needs and the CPU lacks. So there only a model or a "no" counts.
absl::StatusOr<bool> PastedCpu::ReadWords(const std::string& text, bool is_about_cpu) {
  static const RE2 kMaker(R"(intel|amd|xeon|celeron|pentium|\batom\b|\bcore\b|ryzen|epyc|threadripper|opteron|phenom|)"
                          R"(athlon|qemu|kvm|\bcpu\b|\bi[3579]-?\d|\be[357]-\d|\bfx-\d)");
  const absl::StatusOr<IsaParser::Result> result = parser_.Read(text);
  if (absl::IsInvalidArgument(result.status())) return false;
  RETURN_IF_ERROR(result.status());
  IsaParser::Mentions mentions = result->mentions;
  if (!is_about_cpu && !result->other_words.empty()) {
    has_features_in_prose_ |= !mentions.named.empty();
    mentions.named.clear();
    mentions.cpus.clear();
    if (!RE2::PartialMatch(text, kMaker)) mentions.models.clear();
  }
  Append(mentions_.named, mentions.named);
  Append(mentions_.ruled_out, mentions.ruled_out);
  Append(mentions_.cpus, mentions.cpus);
  Append(mentions_.models, mentions.models);
  return !mentions.named.empty() || !mentions.ruled_out.empty() || !mentions.cpus.empty() || !mentions.models.empty();
}

// Returns the features that every list has, since each list may come from a different machine.
Names PastedCpu::FeaturesInFlags() const {
  Names features = KnownFlags(absl::StrJoin(flag_lists_.front(), " "), catalog_);
  std::erase_if(features, [&](const std::string& feature) { return parser_.Implies(feature, mentions_.ruled_out); });
  for (const Names& flags : flag_lists_) {
    const Names has = KnownFlags(absl::StrJoin(flags, " "), catalog_);
    std::erase_if(features, [&](const std::string& feature) { return !absl::c_linear_search(has, feature); });
  }
  return features;
}

absl::Status PastedCpu::Finish(v1::Machine& machine, PastedNotes& notes) const {
  const bool only_families =
      absl::c_all_of(mentions_.models, [](const CpuNames::Model& model) { return model.is_family; });
  std::set<std::string> names(mentions_.cpus.begin(), mentions_.cpus.end());
  for (const CpuNames::Model& model : mentions_.models) {
    if (names.size() < kMaxCpusNamed && (only_families || !model.is_family)) names.insert(Quoted(model.text));
  }
  const std::string named = JoinWithAnd({names.begin(), names.end()});
  Names features;
  if (flag_lists_.empty()) {
    if (has_features_in_prose_) {
      notes.remarks.emplace_back(
          "CPU features among other words were not taken; give them a line such as 'Flags: avx2 fma'");
    }
    ASSIGN_OR_RETURN(features, parser_.FeaturesOf(mentions_));
    if (features.empty() && mentions_.ruled_out.empty() && only_families) {
      notes.missing.push_back(named.empty() ? "the CPU's features" : absl::StrCat("the features of the CPU ", named));
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(features, parser_.FeaturesOfMachine(mentions_));
    notes.remarks.emplace_back(
        "with no list of flags, the CPU may have more features, or fewer in a virtual machine; lscpu tells");
  } else {
    features = FeaturesInFlags();
  }
  machine.add_cpu_features(features.empty() ? "none" : absl::StrJoin(features, " "));
  const std::set<std::string> lacking(mentions_.ruled_out.begin(), mentions_.ruled_out.end());
  notes.read.push_back(
      absl::StrCat(named.empty() ? "a CPU" : "the CPU " + named, " with ",
                   features.empty() ? "plain x86-64" : machine.cpu_features(0),
                   lacking.empty() ? "" : " and without " + JoinWithAnd({lacking.begin(), lacking.end()}, "or")));
  return absl::OkStatus();
}

}  // namespace wheelfarm
