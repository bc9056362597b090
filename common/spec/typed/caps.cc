#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <set>

#include "common/base/status.h"
#include "common/spec/gpu_names.h"
#include "common/spec/typed/fields.h"

namespace wheelfarm {
namespace {

// "NVIDIA RTX PRO 6000 Blackwell Server Edition".
constexpr std::size_t kMostWordsInName = 8;
// Above it, "970" is a GPU's name and not capability 97.0.
constexpr int kLargestRunTogether = 199;

class CapsReader {
 public:
  CapsReader(const std::string& typed, const Catalog& catalog) : typed_(typed), catalog_(catalog) {}

  absl::Status Read() {
    static const RE2 kRange(R"((\d)\s*(?:-|\x{2013}|\.\.|to)\s*((?:sm_|compute_)?\d{1,2}\.?\d\b))");
    static const RE2 kPtx(R"(\s*\+\s*ptx)");
    static const RE2 kNoise(R"(\b(?:compute[ -]capabilit(?:y|ies)|capabilit(?:y|ies)|cc)\b:?|(?:^|[ -])\d+ ?gb\b)");
    static const RE2 kHeading(R"(\bcompute:? (\d+[.,]))");
    static const RE2 kSpacedName(R"(\b(sm|compute)[ -](\d))");
    static const RE2 kSeparator(R"([;/&"'\[\]]|\band\b)");
    std::string text = Folded(typed_);
    RE2::GlobalReplace(&text, kPtx, "+ptx");
    RE2::GlobalReplace(&text, kNoise, " ");
    RE2::GlobalReplace(&text, kHeading, R"(\1)");
    RE2::GlobalReplace(&text, kSpacedName, R"(\1_\2)");
    RETURN_IF_ERROR(ReplaceDecimalCommas(text));
    RE2::GlobalReplace(&text, kRange, R"(\1~\2)");
    RE2::GlobalReplace(&text, kSeparator, ",");
    for (const absl::string_view item : absl::StrSplit(text, ',')) {
      RETURN_IF_ERROR(ReadWords(absl::StrSplit(item, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty())));
    }
    return absl::OkStatus();
  }

  void Fill(ParsedRequest& parsed) const {
    for (const auto& [number, ptx] : ptx_by_number_) parsed.caps.push_back({number, ptx});
    absl::c_copy_if(inside_ranges_, std::back_inserter(parsed.optional_caps),
                    [&](int number) { return !ptx_by_number_.contains(number); });
  }

 private:
  bool Exists(int number) const {
    return absl::c_any_of(catalog_.toolkits,
                          [&](const auto& entry) { return absl::c_linear_search(entry.second.caps, number); });
  }

  // A bare major is no capability, so "8,6" can only be 8.6, provided that there is such a thing.
  absl::Status ReplaceDecimalCommas(std::string& text) const {
    static const RE2 kDecimalComma(R"((^|[^\w.])(1?\d),(\d)($|[^\d.]))");
    std::string before;
    int major = 0;
    int minor = 0;
    while (RE2::PartialMatch(text, kDecimalComma, &before, &major, &minor)) {
      if (!Exists(major * 10 + minor)) {
        return Ambiguous("caps", typed_,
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
    std::optional<Capability> capability = Capability::Parse(word);
    if (!capability || RE2::FullMatch(word, kBareMajor)) return std::nullopt;
    return RE2::FullMatch(word, kDigits) && capability->number > kLargestRunTogether ? std::nullopt : capability;
  }

  bool TakeCapabilityOrRange(const std::string& word) {
    const std::pair<std::string, std::string> ends = absl::StrSplit(word, absl::MaxSplits('~', 1));
    const std::optional<Capability> first = CapabilityIn(ends.first);
    const std::optional<Capability> last = ends.second.empty() ? first : CapabilityIn(ends.second);
    if (!first || !last) return false;
    ptx_by_number_[first->number] |= first->ptx;
    ptx_by_number_[last->number] |= last->ptx;
    const auto [low, high] = std::minmax(first->number, last->number);
    for (const GpuKind& kind : catalog_.gpus) {
      if (kind.capability > low && kind.capability < high) inside_ranges_.insert(kind.capability);
    }
    return true;
  }

  // In "RTX 3090 Ampere" the last word describes the GPU, and is not another.
  absl::StatusOr<bool> IsItsArchitecture(const std::string& gpu, int capability, const std::string& word) const {
    const auto is_named = [](const std::string& name) {
      return [&name](const GpuKind& kind) { return !name.empty() && Folded(kind.architecture) == name; };
    };
    if (absl::c_none_of(catalog_.gpus, is_named(word)) || absl::c_any_of(catalog_.gpus, is_named(gpu))) return false;
    if (absl::c_any_of(catalog_.gpus,
                       [&](const GpuKind& kind) { return kind.capability == capability && is_named(word)(kind); }))
      return true;
    return Ambiguous("caps", gpu + " " + word, absl::StrCat(gpu, " is not of that architecture; write the capability"));
  }

  // Takes the longest name that starts at `first`, and returns how many words it has.
  absl::StatusOr<std::size_t> TakeGpu(const std::vector<std::string>& words, std::size_t first) {
    static const RE2 kBareMajor(R"((1?\d)(?:\.x)?)");
    static const RE2 kSuffixed(R"((?:sm_?|compute_?)?\d+\.?\d[af])");
    const auto start = words.begin() + static_cast<std::ptrdiff_t>(first);
    for (std::size_t count = std::min(kMostWordsInName, words.size() - first); count > 0; --count) {
      const std::string name = absl::StrJoin(start, start + static_cast<std::ptrdiff_t>(count), " ");
      const std::map<int, std::string> found = GpusNamed(name, catalog_);
      if (found.empty()) continue;
      if (found.size() == 1) {
        ptx_by_number_.emplace(found.begin()->first, false);
        ASSIGN_OR_RETURN(
            const bool described,
            IsItsArchitecture(name, found.begin()->first, first + count < words.size() ? words[first + count] : ""));
        return count + (described ? 1 : 0);
      }
      std::vector<std::string> meanings;
      meanings.reserve(found.size());
      for (const auto& [number, gpu] : found)
        meanings.push_back(absl::StrCat(Capability{number}.Dotted(), " (", gpu, ")"));
      return Ambiguous("caps", name, absl::StrCat("it may be ", Listed(meanings, "or"), "; write the capability"));
    }
    if (std::string major; RE2::FullMatch(*start, kBareMajor, &major))
      return Ambiguous("caps", *start, absl::StrCat("write the minor too, such as ", major, ".0"));
    if (RE2::FullMatch(*start, kSuffixed))
      return Unreadable("caps", *start, "it without the last letter, which TensorFlow has no use for");
    return Unreadable("caps", typed_,
                      "compute capabilities such as 7.5,8.6, or GPUs that the catalog knows, such as \"RTX 4090\"");
  }

  absl::Status ReadWords(const std::vector<std::string>& words) {
    for (std::size_t place = 0; place < words.size();) {
      std::size_t count = 1;
      if (!TakeCapabilityOrRange(words[place])) {
        ASSIGN_OR_RETURN(count, TakeGpu(words, place));
      }
      place += count;
    }
    return absl::OkStatus();
  }

  const std::string& typed_;
  const Catalog& catalog_;
  std::map<int, bool> ptx_by_number_;
  std::set<int> inside_ranges_;
};

}  // namespace

absl::Status ParseCaps(const v1::Request& typed, const Catalog& catalog, ParsedRequest& parsed) {
  if (typed.caps().empty() || Folded(typed.caps()) == "none") return absl::OkStatus();
  CapsReader reader(typed.caps(), catalog);
  RETURN_IF_ERROR(reader.Read());
  reader.Fill(parsed);
  return absl::OkStatus();
}

}  // namespace wheelfarm
