#include "common/spec/typed/isa.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/spec/typed/fields.h"

namespace wheelfarm {
namespace {

using Names = std::vector<std::string>;

std::string Bare(absl::string_view name) { return absl::StrReplaceAll(name, {{".", ""}, {"_", ""}, {"-", ""}}); }

// One word for each thing named, with "!" before those that are ruled out.
Names WordsOf(absl::string_view typed) {
  static const RE2 kNoise(R"(--(?:host_)?copt=|-m(?:fpmath|tune)=\S+|-march=|(?:^|\s)-(?:w\S+|o[0-3s]\b)|\bonly\b)");
  static const RE2 kFlag(R"((^|[\s,;])-m)");
  static const RE2 kSecondNumber(R"(sse ?4\.1 ?/ ?4\.2)");
  static const RE2 kSpacedNumber(R"((sse|avx|x86.64|zen)\s+(v?\d))");
  static const RE2 kSpacedCpu(R"(\s+(bridge|lake|rapids))");
  static const RE2 kNegation(R"((^|[\s,;/(])(?:(?:without|non|no)[\s_-]*|-)(avx|sse|fma|f16c|bmi|amx|aes))");
  static const RE2 kNegationGoesOn(R"((![\w.-]+)\s*(?:/|&|\b(?:and|or|nor)\b)\s*(\w))");
  static const RE2 kSeparator(R"(\band\b|[,;/+&"'()\[\]])");
  std::string text = Folded(typed);
  RE2::GlobalReplace(&text, kNoise, " ");
  RE2::GlobalReplace(&text, kFlag, " ");
  RE2::GlobalReplace(&text, kSecondNumber, "sse4.1/sse4.2");
  RE2::GlobalReplace(&text, kSpacedNumber, R"(\1\2)");
  RE2::GlobalReplace(&text, kSpacedCpu, R"(\1)");
  RE2::GlobalReplace(&text, kNegation, R"( !\2)");
  while (RE2::Replace(&text, kNegationGoesOn, R"(\1 !\2)")) {
  }
  RE2::GlobalReplace(&text, kSeparator, " ");
  return absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
}

absl::Status Unknown(const std::string& word, const Catalog& catalog) {
  static const RE2 kForeign(R"(arm.*|aarch64|neon|sve\d?|apple.*|m[1-9]|ppc.*|power\d*|vsx|s390x?|riscv.*|i[36]86)");
  if (RE2::FullMatch(word, kForeign)) {
    return absl::FailedPreconditionError(
        absl::StrCat("--isa ", Quoted(word), " is for another kind of CPU; only Linux x86-64 is built"));
  }
  const auto name = [](std::string* out, const auto& feature) { *out += feature.first; };
  return Unreadable("isa", absl::StripPrefix(word, "!"),
                    "none, native, a CPU such as haswell or x86-64-v3, or some of " +
                        absl::StrJoin(catalog.cpu_features, ", ", name));
}

}  // namespace

IsaReader::IsaReader(const Catalog& catalog) : catalog_(catalog) {
  for (const auto& [name, feature] : catalog.cpu_features) {
    feature_by_spelling_[Bare(name)] = feature_by_spelling_[Bare(feature.cpuinfo)] = name;
    for (const std::string& alias : feature.aliases) feature_by_spelling_[Bare(alias)] = name;
  }
  for (const auto& [name, features] : catalog.cpus) cpu_by_spelling_[Bare(name)] = &features;
}

bool IsaReader::Needs(const std::string& feature, const Names& others) const {
  const Names brought = catalog_.WithImpliedFeatures({feature});
  return absl::c_find_first_of(brought, others) != brought.end();
}

absl::StatusOr<IsaReader::Reading> IsaReader::Read(absl::string_view typed) const {
  Reading reading;
  Names named;
  Names of_cpus;
  for (const std::string& word : WordsOf(typed)) {
    const auto feature = feature_by_spelling_.find(Bare(absl::StripPrefix(word, "!")));
    const auto cpu = cpu_by_spelling_.find(Bare(word));
    reading.knows_some |= feature != feature_by_spelling_.end() || cpu != cpu_by_spelling_.end();
    if (cpu != cpu_by_spelling_.end()) {
      absl::c_copy(*cpu->second, std::back_inserter(of_cpus));
    } else if (feature == feature_by_spelling_.end()) {
      reading.other_words.push_back(word);
    } else if (word.front() == '!') {
      reading.ruled_out.push_back(feature->second);
    } else if (reading.ruled_out.empty() || Needs(reading.ruled_out.back(), {feature->second})) {
      named.push_back(feature->second);  // After "no AVX", SSE4.2 can only be what is left.
    } else {
      return absl::InvalidArgumentError(
          absl::StrCat("the \"no\" may cover ", word, " too; put what is wanted first, or a \"no\" before each"));
    }
  }
  const auto is_ruled_out = [&](const std::string& feature) { return Needs(feature, reading.ruled_out); };
  if (const auto clash = absl::c_find_if(named, is_ruled_out); clash != named.end()) {
    return absl::InvalidArgumentError(*clash + " needs what it rules out; leave one of them out");
  }
  absl::c_copy(of_cpus, std::back_inserter(named));
  reading.features = catalog_.WithImpliedFeatures(std::move(named));
  std::erase_if(reading.features, is_ruled_out);
  return reading;
}

absl::Status ParseIsa(const v1::Request& typed, const Catalog& catalog, ParsedRequest& parsed) {
  if (Folded(typed.isa()).empty()) return absl::OkStatus();
  const IsaReader reader(catalog);
  const absl::StatusOr<IsaReader::Reading> reading = reader.Read(typed.isa());
  if (!reading.ok()) return Ambiguous("isa", typed.isa(), reading.status().message());
  for (const std::string& word : reading->other_words) {
    if (word != "native") return Unknown(word, catalog);
  }
  parsed.isa = reading->features;
  if (reading->other_words.empty()) return absl::OkStatus();
  if (typed.native_isa().empty()) {
    return Ambiguous("isa", "native",
                     "the farm cannot see the asker's CPU; list its features in native_isa, as the command does");
  }
  ASSIGN_OR_RETURN(const IsaReader::Reading native, reader.Read(absl::StrJoin(typed.native_isa(), " ")));
  parsed.optional_isa = native.features;
  std::erase_if(parsed.optional_isa,
                [&](const std::string& feature) { return reader.Needs(feature, reading->ruled_out); });
  return absl::OkStatus();
}

}  // namespace wheelfarm
