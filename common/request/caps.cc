#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <set>

#include "common/base/status.h"
#include "common/catalog/gpu_names.h"
#include "common/request/fields.h"

namespace wheelfarm {
namespace {

// Above this, a number such as "970" is a GPU's name and not capability 97.0.
constexpr int kMaxUndottedCapability = 199;
// This prefix marks a capability that was substituted for a GPU's name.
constexpr const char* kNameMarker = "gpu_";

// Parses --caps by rewriting the text until only capabilities and ranges are left, and then reading those.
class CapsParser {
 public:
  CapsParser(const std::string& input, const Catalog& catalog) : input_(input), catalog_(catalog) {}

  absl::Status Read() {
    static const RE2 kRange(R"((\d)\s*(?:-|\x{2013}|\.\.|to)\s*((?:sm_|compute_|gpu_)?\d{1,2}\.?\d\b))");
    static const RE2 kPtx(R"(\s*\+\s*ptx)");
    static const RE2 kNoise(
        R"(\b(?:(?:cuda )?compute[ -](?:capabilit|compatib)\w*|capabilit(?:y|ies)|cc|gpus?|v?ram|memory|nvidia|architecture)\b(?: \d:|:)?|)"
        R"((?:^|[ ,(-])\d+(?:\.\d+)? ?[gm]i?b\b|\((?:rev |uuid)[^)]*\)|\b(?:\w{4}:)?\w\w:\w\w\.\d\b[^:]*:)");
    static const RE2 kHeading(R"(\bcompute:? (\d+[.,]))");
    static const RE2 kSpacedName(R"(\b(sm|compute)[ -](\d))");
    static const RE2 kSeparator(R"([;/&"'\[\]]|\band\b| \+ )");
    std::string text = LowerAndTrim(input_);
    RETURN_IF_ERROR(ReplaceNames(text));
    RE2::GlobalReplace(&text, kPtx, "+ptx");
    RE2::GlobalReplace(&text, kNoise, " ");
    RE2::GlobalReplace(&text, kHeading, R"(\1)");
    RE2::GlobalReplace(&text, kSpacedName, R"(\1_\2)");
    RETURN_IF_ERROR(ReplaceDecimalCommas(text));
    RE2::GlobalReplace(&text, kRange, R"(\1~\2)");
    RE2::GlobalReplace(&text, kSeparator, ",");
    for (const absl::string_view item : absl::StrSplit(text, ',')) {
      RETURN_IF_ERROR(ReadWords(absl::StrSplit(item, absl::ByAnyChar(" \t\r\n()"), absl::SkipEmpty())));
    }
    for (const auto& [name, meanings] : ambiguous_) {
      // As in "GT 730 (3.5)", a capability that is written out says which it is.
      if (absl::c_none_of(meanings, [&](const auto& meaning) { return written_.contains(meaning.first); }))
        return AmbiguousFlagError("caps", name, "it may be " + FormatMeanings(meanings) + "; write the capability");
    }
    return ptx_by_number_.empty() ? NotUnderstood() : absl::OkStatus();
  }

  void Fill(ParsedRequest& parsed) const {
    for (const auto& [number, ptx] : ptx_by_number_) parsed.caps.push_back({number, ptx});
    parsed.caps_are_cards = names_a_card_ && written_.empty();
    absl::c_copy_if(inside_ranges_, std::back_inserter(parsed.optional_caps),
                    [&](int number) { return !ptx_by_number_.contains(number); });
  }

 private:
  bool Exists(int number) const {
    return absl::c_any_of(catalog_.toolkits,
                          [&](const auto& entry) { return absl::c_linear_search(entry.second.caps, number); });
  }

  // A bare major version is not a capability, so "8,6" can only be 8.6, provided that 8.6 exists.
  absl::Status ReplaceDecimalCommas(std::string& text) const {
    static const RE2 kDecimalComma(R"((^|[^\w.])(1?\d),(\d)($|[^\d.]))");
    std::string before;
    int major = 0;
    int minor = 0;
    while (RE2::PartialMatch(text, kDecimalComma, &before, &major, &minor)) {
      if (!Exists(major * 10 + minor)) {
        return AmbiguousFlagError("caps", input_,
                                  absl::StrCat("there is no capability ", major, ".", minor,
                                               "; for two of them, write each in full, such as 7.0,8.0"));
      }
      RE2::Replace(&text, kDecimalComma, R"(\1\2.\3\4)");
    }
    return absl::OkStatus();
  }

  static std::optional<Capability> CapabilityIn(const std::string& word) {
    static const RE2 kBareMajor(R"(1\d(\+ptx)?)");
    static const RE2 kDigits(R"(\d+)");
    std::optional<Capability> capability = Capability::Parse(absl::StrReplaceAll(word, {{kNameMarker, "sm_"}}));
    if (!capability || RE2::FullMatch(word, kBareMajor)) return std::nullopt;
    return RE2::FullMatch(word, kDigits) && capability->number > kMaxUndottedCapability ? std::nullopt : capability;
  }

  bool ParseCapabilityOrRange(const std::string& word) {
    const std::pair<std::string, std::string> ends = absl::StrSplit(word, absl::MaxSplits('~', 1));
    const std::optional<Capability> first = CapabilityIn(ends.first);
    const std::optional<Capability> last = ends.second.empty() ? first : CapabilityIn(ends.second);
    if (!first || !last) return false;
    if (!absl::StartsWith(word, kNameMarker)) written_.insert(first->number);
    ptx_by_number_[first->number] |= first->ptx;
    ptx_by_number_[last->number] |= last->ptx;
    const auto [low, high] = std::minmax(first->number, last->number);
    for (const GpuKind& kind : catalog_.gpus) {
      if (kind.capability > low && kind.capability < high) inside_ranges_.insert(kind.capability);
    }
    return true;
  }

  absl::Status NotUnderstood() const {
    return MalformedFlagError(
        "caps", input_,
        "compute capabilities such as 7.5,8.6, or NVIDIA's GPUs that the catalog knows, such as \"RTX 4090\"");
  }

  // Replaces each GPU's name with its capability.
  absl::Status ReplaceNames(std::string& text) {
    static const RE2 kOnlyCapabilities(R"((?:(?:sm_|compute_)?1?\d\.?\d(?:,|$))+)");
    static const RE2 kArmBoard(R"(\b(?:jetson|tegra|xavier|orin|tx[12])\b)");
    static const RE2 kWithGraceCpu(R"(\b(?:gh200|gb[23]00|gb10|grace)\b)");
    // In lspci's "GF117M [GeForce 610M/710M]", the chip alone decides the capability.
    static const RE2 kChipAndCards(R"(\b((?:g[fkmpvahb]|tu|ad)\d{3}[a-z]*) \[[^\]]*\](?: \[\w+:\w+\])?)");
    if (RE2::FullMatch(text, kOnlyCapabilities)) return absl::OkStatus();
    if (RE2::PartialMatch(text, kArmBoard)) {
      return absl::FailedPreconditionError(
          absl::StrCat("--caps ", Quoted(input_), " is the GPU of an Arm board; only Linux x86-64 is built"));
    }
    if (RE2::PartialMatch(text, kWithGraceCpu)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "--caps ", Quoted(input_), " comes with an Arm CPU, and only Linux x86-64 is built; for such a GPU in an ",
          "x86-64 machine, give its own name or capability, such as H100 or 9.0"));
    }
    ASSIGN_OR_RETURN(const GpuNames names, GpuNames::Load(catalog_));
    RE2::GlobalReplace(&text, kChipAndCards, R"(\1)");
    std::string replaced;
    std::size_t done = 0;
    for (const GpuMention& mention : names.Find(text)) {
      const bool is_clear = mention.meanings.size() == 1;
      absl::StrAppend(&replaced, text.substr(done, mention.begin - done), " ", kNameMarker,
                      is_clear ? std::to_string(mention.meanings.begin()->first) : "", " ");
      if (!is_clear) ambiguous_.emplace_back(text.substr(mention.begin, mention.end - mention.begin), mention.meanings);
      names_a_card_ |= mention.kind != GpuMention::Kind::kArchitecture;
      done = mention.end;
    }
    text = replaced + text.substr(done);
    return absl::OkStatus();
  }

  // A maker's name or a count may stand beside a GPU's name. A word with a number may be a GPU that is not known.
  static bool IsDescriptive(const std::string& word) {
    static const RE2 kDescription(R"([^\d]*|\d{1,2}x?|x\d{1,2}|\d+(?:w|g|[mg]hz)|g?ddr\d\w?|3d)");
    static const RE2 kChangesMeaning("no|not|non|except|without|amd|ati|radeon|intel");
    return RE2::FullMatch(word, kDescription) && !RE2::FullMatch(word, kChangesMeaning);
  }

  absl::Status ReadWords(const std::vector<std::string>& words) {
    static const RE2 kBareMajor(R"((1?\d)(?:\.x)?)");
    static const RE2 kSuffixed(R"((?:sm_?|compute_?)?\d+\.?\d[af])");
    const bool names_a_gpu =
        absl::c_any_of(words, [](const std::string& word) { return absl::StartsWith(word, kNameMarker); });
    for (const std::string& word : words) {
      if (ParseCapabilityOrRange(word) || word == kNameMarker || (names_a_gpu && names_a_card_ && IsDescriptive(word)))
        continue;
      if (std::string major; RE2::FullMatch(word, kBareMajor, &major))
        return AmbiguousFlagError("caps", word, absl::StrCat("write the minor too, such as ", major, ".0"));
      if (RE2::FullMatch(word, kSuffixed))
        return MalformedFlagError("caps", word, "it without the last letter, which TensorFlow has no use for");
      return NotUnderstood();
    }
    return absl::OkStatus();
  }

  const std::string& input_;
  const Catalog& catalog_;
  std::map<int, bool> ptx_by_number_;
  std::set<int> inside_ranges_;
  bool names_a_card_ = false;
  // The capabilities that were written as numbers.
  std::set<int> written_;
  std::vector<std::pair<std::string, GpuMeanings>> ambiguous_;
};

}  // namespace

absl::Status ParseCaps(const v1::Request& input, const Catalog& catalog, ParsedRequest& parsed) {
  if (input.caps().empty() || LowerAndTrim(input.caps()) == "none") return absl::OkStatus();
  CapsParser parser(input.caps(), catalog);
  RETURN_IF_ERROR(parser.Read());
  parser.Fill(parsed);
  return absl::OkStatus();
}

}  // namespace wheelfarm
