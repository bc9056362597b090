#include "common/spec/gpu_names.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <re2/re2.h>

#include "common/base/text.h"

namespace wheelfarm {
namespace {

using Tokens = std::vector<std::string>;

// Runs of letters and runs of digits, so that "RTX4090" is "RTX 4090".
Tokens TokensOf(absl::string_view name) {
  Tokens tokens;
  char previous = ' ';
  for (const char c : name) {
    if (absl::ascii_isalnum(c)) {
      if (!absl::ascii_isalnum(previous) || absl::ascii_isdigit(c) != absl::ascii_isdigit(previous))
        tokens.emplace_back();
      tokens.back() += absl::ascii_tolower(c);
    }
    previous = c;
  }
  if (const auto unit = absl::c_find(tokens, "gb");
      unit != tokens.end() && unit != tokens.begin() && absl::ascii_isdigit((unit - 1)->front())) {
    tokens.erase(unit - 1, unit + 1);  // A memory size says nothing of the model.
  }
  std::erase(tokens, "nvidia");
  std::erase(tokens, "geforce");
  return tokens;
}

std::map<int, std::string> Matching(const Tokens& wanted, const Catalog& catalog) {
  const auto is_model = [](const std::string& token) { return absl::ascii_isdigit(token.front()) || token == "titan"; };
  // Alone, a shorter number is more likely a mistyped capability.
  if (absl::c_none_of(wanted, is_model) || (wanted.size() == 1 && wanted.front().size() < 3)) return {};
  std::map<int, std::string> partial;
  for (const GpuKind& kind : catalog.gpus) {
    for (const std::string& name : kind.names) {
      const Tokens tokens = TokensOf(name);
      if (tokens == wanted) return {{kind.capability, name}};
      if (absl::c_search(tokens, wanted) != tokens.end()) partial.emplace(kind.capability, name);
    }
  }
  return partial;
}

}  // namespace

std::map<int, std::string> GpusNamed(absl::string_view name, const Catalog& catalog) {
  // A laptop's GPU can be another chip, with an M in its name. The other editions share their model's capability.
  static const RE2 kLaptop(R"((\d)\s+(?:laptop|mobile|notebook)(?: gpu)?$)");
  static const RE2 kEdition(
      R"((?:ti|super)\b|\b(?:laptop|mobile|notebook|gpu|with|max-q|design|pcie|nvl|sff|workstation|server|edition|sxm\d?|hbm\d\w?|\d+ ?gb)\b)");
  static const RE2 kBrand(R"(\b(?:tesla|quadro)\b)");
  static const RE2 kLastLetter(R"((\d)\s*[a-ln-z][\s-]*$)");
  std::string text = Folded(name);
  std::map<int, std::string> found;
  for (const GpuKind& kind : catalog.gpus) {
    if (absl::EqualsIgnoreCase(kind.architecture, text) && !kind.names.empty())
      found.emplace(kind.capability, kind.names.back());
  }
  if (found.empty()) found = Matching(TokensOf(text), catalog);
  if (std::string mobile = text; found.empty() && RE2::Replace(&mobile, kLaptop, R"(\1m)"))
    found = Matching(TokensOf(mobile), catalog);
  for (const RE2* needless : {&kEdition, &kBrand}) {
    if (found.empty() && RE2::GlobalReplace(&text, *needless, " ") > 0) found = Matching(TokensOf(text), catalog);
  }
  if (found.empty() && RE2::Replace(&text, kLastLetter, R"(\1)")) found = Matching(TokensOf(text), catalog);
  return found;
}

}  // namespace wheelfarm
