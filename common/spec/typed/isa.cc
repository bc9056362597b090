#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/spec/typed/fields.h"

namespace wheelfarm {
namespace {

using Names = std::vector<std::string>;

std::string Bare(absl::string_view name) { return absl::StrReplaceAll(name, {{".", ""}, {"_", ""}, {"-", ""}}); }

// One word for each thing named, with "!" before those that are ruled out.
Names WordsOf(absl::string_view typed) {
  static const RE2 kNoise(R"(--(?:host_)?copt=|-mfpmath=\S+|-mtune=\S+|-march=|\band\b|\bonly\b|[,;/+&"'\[\]])");
  static const RE2 kFlag(R"((^|\s)-m)");
  static const RE2 kNegation(R"((^|\s)(?:without|non|no)[\s_-]*(avx|sse|fma|f16c|bmi|amx|aes))");
  static const RE2 kSpacedNumber(R"((sse|avx|x86.64|zen)\s+(v?\d))");
  static const RE2 kSpacedCpu(R"(\s+(bridge|lake|rapids))");
  std::string text = Folded(typed);
  RE2::GlobalReplace(&text, kNoise, " ");
  RE2::GlobalReplace(&text, kFlag, " ");
  RE2::GlobalReplace(&text, kNegation, R"( !\2)");
  RE2::GlobalReplace(&text, kSpacedNumber, R"(\1\2)");
  RE2::GlobalReplace(&text, kSpacedCpu, R"(\1)");
  return absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
}

const Names* CpuNamed(const std::string& word, const Catalog& catalog) {
  const auto found = absl::c_find_if(catalog.cpus, [&](const auto& cpu) { return Bare(cpu.first) == Bare(word); });
  return found == catalog.cpus.end() ? nullptr : &found->second;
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

std::string CpuFeatureNamed(absl::string_view word, const Catalog& catalog) {
  const std::string wanted = Bare(Folded(word));
  const auto is_wanted = [&](const std::string& name) { return Bare(name) == wanted; };
  if (catalog.cpu_features.contains(wanted)) return std::string(wanted);
  for (const auto& [name, feature] : catalog.cpu_features) {
    if (is_wanted(name) || is_wanted(feature.cpuinfo) || absl::c_any_of(feature.aliases, is_wanted)) return name;
  }
  return "";
}

absl::Status ParseIsa(const v1::Request& typed, const Catalog& catalog, ParsedRequest& parsed) {
  if (Folded(typed.isa()).empty()) return absl::OkStatus();
  Names named;
  Names ruled_out;
  Names of_cpus;
  for (const std::string& word : WordsOf(typed.isa())) {
    if (const std::string feature = CpuFeatureNamed(absl::StripPrefix(word, "!"), catalog); !feature.empty()) {
      (word.front() == '!' ? ruled_out : named).push_back(feature);
    } else if (const Names* features = CpuNamed(word, catalog)) {
      absl::c_copy(*features, std::back_inserter(of_cpus));
    } else if (word != "native") {
      return Unknown(word, catalog);
    } else if (typed.native_isa().empty()) {
      return Ambiguous("isa", word,
                       "the farm cannot see the asker's CPU; list its features in native_isa, as the command does");
    } else {
      for (const std::string& name : typed.native_isa()) parsed.optional_isa.push_back(CpuFeatureNamed(name, catalog));
    }
  }
  const auto is_ruled_out = [&](const std::string& feature) {
    const Names brought = catalog.WithImpliedFeatures({feature});
    return feature.empty() || absl::c_find_first_of(brought, ruled_out) != brought.end();
  };
  if (const auto clash = absl::c_find_if(named, is_ruled_out); clash != named.end()) {
    return Ambiguous("isa", typed.isa(), absl::StrCat(*clash, " needs what it rules out; leave one of them out"));
  }
  absl::c_copy(of_cpus, std::back_inserter(named));
  parsed.isa = catalog.WithImpliedFeatures(std::move(named));
  std::erase_if(*parsed.isa, is_ruled_out);
  std::erase_if(parsed.optional_isa, is_ruled_out);
  return absl::OkStatus();
}

}  // namespace wheelfarm
