#include "common/request/isa.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <set>

#include "common/base/status.h"
#include "common/request/fields.h"

namespace wheelfarm {
namespace {

using Names = std::vector<std::string>;

// As prefixes, these mark a feature as ruled out, or as wanted whatever was ruled out before it.
constexpr char kNo = '!';
constexpr char kYes = '=';

std::string NormalizeIsaName(absl::string_view name) {
  return absl::StrReplaceAll(name, {{".", ""}, {"_", ""}, {"-", ""}, {"!", ""}, {"=", ""}});
}

// Expands FEATURE to the start of any feature's name.
std::string WithFeature(absl::string_view pattern) {
  return absl::StrReplaceAll(pattern,
                             {{"FEATURE", "(?:avx|s?sse|fma|f16c|bmi|amx|aes|popcnt|movbe|lzcnt|pclmul|xsave)"}});
}

// Rewrites the text so that each feature or CPU is one word, and removes a compiler's other flags.
void JoinNames(std::string& text) {
  static const RE2 kNoise(
      R"(--(?:host_)?copt=|-m(?:fpmath|tune)=\S+|-march=|(?:^|\s)-(?:w\S+|o[0-3s]\b)|\((?:r|tm)\)-?|\x{ae}|\x{2122}|)"
      R"(\b(?:only|cpus?|processors?)\b)");
  static const RE2 kSlurmStyle(R"((intel|amd|xeon|celeron|pentium|ryzen|epyc)_)");
  static const RE2 kSecondNumber(R"(sse ?4\.1 ?[/&,] ?4\.2)");
  static const RE2 kSpacedNumber(R"(\b(s?sse|avx|x86.64|zen)\s+(v?[1-5]\b|512))");
  static const RE2 kSpacedCpu(R"(\s+(bridge|lake|rapids|trail|forest|landing)\b)");
  static const RE2 kSpacedLevel(R"(\b(skylake|goldmont)\s+(sp|x|server|plus)\b)");
  static const RE2 kEdition(R"((well|bridge|mere|halem|lake)-(?:e[pnx]?|de|[hsuy])\b)");
  RE2::GlobalReplace(&text, kNoise, " ");
  RE2::GlobalReplace(&text, kSlurmStyle, R"(\1 )");
  RE2::GlobalReplace(&text, kSecondNumber, "sse4.1/sse4.2");
  RE2::GlobalReplace(&text, kSpacedNumber, R"(\1\2)");
  RE2::GlobalReplace(&text, kSpacedCpu, R"(\1)");
  RE2::GlobalReplace(&text, kSpacedLevel, R"(\1-\2)");
  RE2::GlobalReplace(&text, kEdition, R"(\1)");
}

void MarkYesAndNo(std::string& text) {
  static const RE2 kNoAfter(WithFeature(
      R"(\b((?:(?:avx|fma|bmi)[\w.-]*\s*(?:[/&,]|and|or)\s*)*FEATURE[\w.-]*))"
      R"((?:-?(?:less|free)|\s*[:=]\s*(?:no|off|false|0)|\s+(?:is |are )?(?:off|disabled|missing|unsupported|)"
      R"(unavailable|not (?:supported|available)))\b)"));
  static const RE2 kNoBefore(WithFeature(
      R"((^|[\s,;:/(])(?:(?:(?:-m)?no|non|not|\w+n't|does?nt|dont|cant|cannot|neither|with ?out|w/out|w/o|wo|sans|minus|except|)"
      R"(exclud\w+|lack\w*|missing|disabled?|pre)(?: (?:support\w*|ha(?:ve|s|ving)|us(?:e|ing)|for|of|any|the|with))*)"
      R"([\s_:-]*|[-!]|\x{2212}|\x{2013})(FEATURE))"));
  static const RE2 kNoGoesOn(WithFeature(R"((![\w.-]+)\s*(?:/|&|\b(?:and|or|nor)\b)\s*(FEATURE))"));
  static const RE2 kYesBefore(WithFeature(R"((^|[\s,;(])(?:\+|(?:with|but|has|plus)\s+|w/\s*)(FEATURE))"));
  static const RE2 kFlag(R"((^|[\s,;])-m)");
  RE2::GlobalReplace(&text, kNoAfter, R"( !\1)");
  RE2::GlobalReplace(&text, kNoBefore, R"( !\2)");
  while (RE2::Replace(&text, kNoGoesOn, R"(\1 !\2)")) {
  }
  RE2::GlobalReplace(&text, kYesBefore, R"( =\2)");
  RE2::GlobalReplace(&text, kFlag, " =");
}

Names Split(const std::string& text) { return absl::StrSplit(text, absl::ByAnyChar(" \t\r\n,"), absl::SkipEmpty()); }

Names WordsOf(absl::string_view input) {
  static const RE2 kSeparator(R"(\band\b|[;:/+&"'()\[\]])");
  std::string text = absl::StrReplaceAll(LowerAndTrim(input), {{"\u2019", "'"}, {"\u00a0", " "}});
  JoinNames(text);
  MarkYesAndNo(text);
  RE2::GlobalReplace(&text, kSeparator, " ");
  return Split(text);
}

bool IsFiller(const std::string& word) {
  static const RE2 kFiller(
      R"((?:intel|amd|an?|the|my|old|for|on|does|do|is|support(?:s|ed)?|instructions?|sets?|extensions?|features?|)"
      R"(enabled|yes|built|compiled|optimi[sz]ed|architecture|64-?bit)\.?)");
  return RE2::FullMatch(word, kFiller);
}

absl::Status UnknownIsaError(const std::string& word, const Catalog& catalog) {
  static const RE2 kForeign(R"(arm.*|aarch64|neon|sve\d?|apple.*|m[1-9]|ppc.*|power\d*|vsx|s390x?|riscv.*|i[36]86)");
  if (RE2::FullMatch(word, kForeign)) {
    return absl::FailedPreconditionError(
        absl::StrCat("--isa ", Quoted(word), " is for another kind of CPU; only Linux x86-64 is built"));
  }
  const auto name = [](std::string* out, const auto& feature) { *out += feature.first; };
  return MalformedFlagError("isa", word.substr(word.front() == kNo || word.front() == kYes ? 1 : 0),
                            "none, native, a CPU such as haswell, x86-64-v3 or \"Xeon E5-2680 v4\", or some of " +
                                absl::StrJoin(catalog.cpu_features, ", ", name));
}

}  // namespace

IsaParser::IsaParser(const Catalog& catalog) : catalog_(catalog) {
  for (const auto& [name, feature] : catalog.cpu_features) {
    feature_by_spelling_[NormalizeIsaName(name)] = feature_by_spelling_[NormalizeIsaName(feature.cpuinfo)] = name;
    for (const std::string& alias : feature.aliases) feature_by_spelling_[NormalizeIsaName(alias)] = name;
  }
  for (const auto& [name, features] : catalog.cpus) cpu_by_spelling_[NormalizeIsaName(name)] = name;
}

bool IsaParser::Implies(const std::string& feature, const Names& others) const {
  const Names implied = catalog_.WithImpliedFeatures({feature});
  return absl::c_find_first_of(implied, others) != implied.end();
}

bool IsaParser::Knows(const std::string& word) const {
  return feature_by_spelling_.contains(NormalizeIsaName(word)) || cpu_by_spelling_.contains(NormalizeIsaName(word));
}

void IsaParser::IntersectWithCpu(const std::string& cpu, Names& features) const {
  const auto found = catalog_.cpus.find(cpu);
  const Names has = found == catalog_.cpus.end() ? Names() : catalog_.WithImpliedFeatures(found->second);
  std::erase_if(features, [&](const std::string& feature) { return !absl::c_binary_search(has, feature); });
}

absl::StatusOr<Names> IsaParser::Without(Names features, const Names& ruled_out) const {
  if (ruled_out.empty() || features.empty()) return features;
  ASSIGN_OR_RETURN(const CpuNames* names, CpuNames::Shipped());
  for (const auto& [feature, older_cpu] : names->cpu_without()) {
    if (absl::c_binary_search(features, feature) && Implies(feature, ruled_out)) IntersectWithCpu(older_cpu, features);
  }
  std::erase_if(features, [&](const std::string& feature) { return Implies(feature, ruled_out); });
  return features;
}

absl::StatusOr<Names> IsaParser::FeaturesOf(const Mentions& mentions) const {
  std::set<std::string> cpus(mentions.cpus.begin(), mentions.cpus.end());
  const bool knows_more_than_families =
      !cpus.empty() || absl::c_any_of(mentions.models, [](const CpuNames::Model& model) { return !model.is_family; });
  for (const CpuNames::Model& model : mentions.models) {
    if (!model.is_family || !knows_more_than_families) cpus.insert(model.cpu);
  }
  Names shared;
  if (!cpus.empty()) {
    for (const auto& [feature, details] : catalog_.cpu_features) shared.push_back(feature);
  }
  for (const std::string& cpu : cpus) IntersectWithCpu(cpu, shared);
  ASSIGN_OR_RETURN(Names features, Without(std::move(shared), mentions.ruled_out));
  absl::c_copy_if(mentions.named, std::back_inserter(features),
                  [&](const std::string& feature) { return !Implies(feature, mentions.ruled_out); });
  return catalog_.WithImpliedFeatures(std::move(features));
}

absl::StatusOr<Names> IsaParser::FeaturesOfMachine(Mentions mentions) const {
  mentions.named.emplace_back("sse3");
  return FeaturesOf(mentions);
}

absl::Status IsaParser::AddMention(const std::string& word, const std::string& feature, Mentions& mentions) const {
  const auto needs_it = [&](const std::string& lacking) { return Implies(lacking, {feature}); };
  if (word.front() == kNo || (word.front() != kYes && Implies(feature, mentions.ruled_out))) {
    // "No SSE4" rules out both of its parts.
    mentions.ruled_out.push_back(NormalizeIsaName(word) == "sse4" ? "sse4.1" : feature);
  } else if (word.front() == kYes || mentions.ruled_out.empty() || absl::c_any_of(mentions.ruled_out, needs_it)) {
    mentions.named.push_back(feature);  // After "no AVX", SSE4.2 can only be what is left.
  } else {
    return absl::InvalidArgumentError(
        absl::StrCat("the \"no\" may cover ", word, " too; put what is wanted first, or a \"no\" before each"));
  }
  return absl::OkStatus();
}

absl::StatusOr<IsaParser::Result> IsaParser::Read(absl::string_view input) const {
  Result result;
  Mentions& mentions = result.mentions;
  Names words = WordsOf(input);
  if (!absl::c_all_of(words, [&](const std::string& word) { return word == "native" || Knows(word); })) {
    ASSIGN_OR_RETURN(const CpuNames* names, CpuNames::Shipped());
    std::string text = absl::StrJoin(words, " ");
    mentions.models = names->Extract(text);
    words = Split(text);
  }
  result.recognized_any = !mentions.models.empty();
  for (const std::string& word : words) {
    result.recognized_any |= Knows(word);
    const auto cpu = cpu_by_spelling_.find(NormalizeIsaName(word));
    if (const auto feature = feature_by_spelling_.find(NormalizeIsaName(word)); feature != feature_by_spelling_.end()) {
      RETURN_IF_ERROR(AddMention(word, feature->second, mentions));
    } else if (cpu != cpu_by_spelling_.end()) {
      // "x86-64" and "sse2" are true of every CPU, and so narrow no other.
      if (!catalog_.cpus.at(cpu->second).empty()) mentions.cpus.push_back(cpu->second);
    } else if (!IsFiller(word)) {
      result.other_words.push_back(word);
    }
  }
  for (const std::string& feature : mentions.named) {
    if (Implies(feature, mentions.ruled_out))
      return absl::InvalidArgumentError(feature + " needs what it rules out; leave one of them out");
  }
  ASSIGN_OR_RETURN(result.features, FeaturesOf(mentions));
  return result;
}

absl::Status ParseIsa(const v1::Request& input, const Catalog& catalog, ParsedRequest& parsed) {
  static const RE2 kLikeAFeature(WithFeature(R"([!=].*|FEATURE.*|no|not|without)"));
  if (LowerAndTrim(input.isa()).empty()) return absl::OkStatus();
  const IsaParser parser(catalog);
  const absl::StatusOr<IsaParser::Result> result = parser.Read(input.isa());
  if (absl::IsInvalidArgument(result.status()))
    return AmbiguousFlagError("isa", input.isa(), result.status().message());
  RETURN_IF_ERROR(result.status());
  const IsaParser::Mentions& mentions = result->mentions;
  const bool is_native = absl::c_linear_search(result->other_words, "native");
  // A model comes with such words as "8-Core @ 3.60GHz", and /proc/cpuinfo has many flags that no compiler needs.
  const bool is_cpuinfo = absl::c_linear_search(result->other_words, "fpu");
  for (const std::string& word : result->other_words) {
    const bool describes = is_cpuinfo || (!mentions.models.empty() && !RE2::FullMatch(word, kLikeAFeature));
    if (word != "native" && !describes) return UnknownIsaError(word, catalog);
  }
  if (!result->recognized_any && !is_native) return UnknownIsaError(LowerAndTrim(input.isa()), catalog);
  const auto is_family = [](const CpuNames::Model& model) { return model.is_family; };
  if (!mentions.models.empty() && absl::c_all_of(mentions.models, is_family) && result->features.empty() &&
      mentions.ruled_out.empty() && !is_native) {
    return AmbiguousFlagError("isa", input.isa(),
                              "CPUs of that name differ; write its features, or the flags of /proc/cpuinfo");
  }
  parsed.isa = result->features;
  if (!is_native) return absl::OkStatus();
  if (input.native_isa().empty()) {
    return AmbiguousFlagError(
        "isa", "native", "the farm cannot see the asker's CPU; list its features in native_isa, as the command does");
  }
  ASSIGN_OR_RETURN(const IsaParser::Result native, parser.Read(absl::StrJoin(input.native_isa(), " ")));
  ASSIGN_OR_RETURN(parsed.optional_isa, parser.Without(native.features, mentions.ruled_out));
  return absl::OkStatus();
}

}  // namespace wheelfarm
