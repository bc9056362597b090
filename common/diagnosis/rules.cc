#include "common/diagnosis/rules.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <array>
#include <set>

#include "common/base/config_file.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

using Role = LinePattern::Role;

constexpr std::array<absl::string_view, 4> kRetries = {"same", "fewer-jobs", "elsewhere", "no"};
constexpr int kMaxStripsPerLine = 8;
constexpr std::size_t kMaxDetail = 200;
// RE2 builds its automata as it reads, and starts afresh at these limits, which so bound the memory.
constexpr int64_t kCandidatesBytes = 24 << 20;
constexpr int64_t kPatternBytes = 2 << 20;

RE2::Options Options(int64_t max_bytes) {
  RE2::Options options(RE2::Quiet);
  options.set_encoding(RE2::Options::EncodingLatin1);  // Bytes, since a log need not be valid UTF-8.
  options.set_max_mem(max_bytes);
  return options;
}

re2::StringPiece Piece(absl::string_view text) { return {text.data(), text.size()}; }

std::string AnyOf(const std::vector<std::string>& patterns) {
  return absl::StrCat("(?:(?:", absl::StrJoin(patterns, ")|(?:"), "))");
}

// Candidates are sought before stripping, which is slow, so a time stamp may still be in front.
std::string Unanchored(std::string pattern) {
  static const RE2 kAnchor(R"((^|[|(:>])\^)");
  RE2::GlobalReplace(&pattern, kAnchor, "\\1");
  return pattern;
}

// Consumes the text up to and including the next {name|fallback}.
bool ConsumePlaceholder(re2::StringPiece& text, std::string& before, std::string& name, std::string& fallback) {
  static const RE2 kNext(R"((?s)(.*?)\{([a-z_]+)(?:\|([^{}]+))?\})");
  return RE2::Consume(&text, kNext, &before, &name, &fallback);
}

absl::StatusOr<std::vector<fs::path>> ShippedFiles() {
  const fs::path directory = DataDirectory() / "diagnosis";
  std::vector<fs::path> files;
  for (const fs::path& path : ListOrEmpty(directory)) {
    if (path.extension() == ".toml") files.push_back(path);
  }
  if (files.empty()) {
    return absl::InternalError("no diagnosis rules in " + directory.string() + "; keep bin/ and share/ side by side");
  }
  absl::c_sort(files);
  return files;
}

}  // namespace

class DiagnosisRules::Reader {
 public:
  // Call this for every file before any call of ReadRules, so that the order of the files does not matter.
  void ReadNames(const ConfigFile& file) {
    for (const std::string& cause : file.Texts("causes")) {
      if (!IsValidName(cause)) file.Reject("causes", "must be plain words such as \"disk-full\"");
      causes_.insert(cause);
    }
    for (const ConfigFile& table : file.Tables("term")) {
      const std::string name = absl::StrCat("%{", table.RequiredText("name"), "}");
      const std::vector<std::string> patterns = ReadPatterns(table, "match");
      if (patterns.empty()) table.Reject("match", "is missing; add it");
      if (!terms_.emplace(name, AnyOf(patterns)).second) table.Reject("name", "is taken by another term");
    }
  }

  void ReadRules(const ConfigFile& file) {
    absl::c_copy(ReadPatterns(file, "strip"), std::back_inserter(strip_));
    absl::c_copy(ReadPatterns(file, "noise"), std::back_inserter(noise_));
    AddPatterns(file, "success", Role::kSuccess);
    AddPatterns(file, "restart", Role::kRestart);
    AddPatterns(file, "error", Role::kError);
    for (const ConfigFile& table : file.Tables("rule")) result_.rules_.push_back(ReadRule(table));
  }

  absl::StatusOr<DiagnosisRules> Finish() && {
    // In this order, a line that begins a command counts for that command, and no line is its own earlier line.
    absl::c_stable_sort(result_.patterns_, [](const auto& a, const auto& b) { return a.role < b.role; });
    result_.strip_ = std::make_unique<RE2>(AnyOf(strip_), Options(kPatternBytes));
    result_.noise_ = std::make_unique<RE2>(AnyOf(noise_), Options(kPatternBytes));
    result_.candidates_ = std::make_unique<RE2::Set>(Options(kCandidatesBytes), RE2::UNANCHORED);
    bool fits = result_.strip_->ok() && result_.noise_->ok();
    for (const LinePattern& pattern : result_.patterns_) {
      fits = fits && result_.candidates_->Add(Unanchored(pattern.expression->pattern()), nullptr) >= 0;
    }
    if (!fits || !result_.candidates_->Compile()) {
      return absl::InvalidArgumentError("the diagnosis patterns are too large together; use fewer counted repeats");
    }
    return std::move(result_);
  }

 private:
  // Returns the valid patterns, with their terms expanded.
  std::vector<std::string> ReadPatterns(const ConfigFile& table, absl::string_view key) const {
    std::vector<std::string> patterns;
    for (const std::string& text : table.Texts(key)) {
      std::string pattern = absl::StrReplaceAll(text, terms_);
      const RE2 expression(pattern, Options(kPatternBytes));
      if (absl::StrContains(pattern, "%{")) {
        table.Reject(key, absl::StrCat(Quoted(text), " names a term that no [[term]] defines"));
      } else if (!expression.ok()) {
        table.Reject(key, absl::StrCat(Quoted(text), " is not an RE2 pattern: ", PrintableLine(expression.error())));
      } else if (RE2::PartialMatch("", expression)) {
        table.Reject(key, absl::StrCat(Quoted(text), " matches empty text; give words that the line must have"));
      } else {
        patterns.push_back(std::move(pattern));
      }
    }
    return patterns;
  }

  // Returns the group names that all the patterns capture, or nothing if there are no patterns.
  std::optional<std::set<std::string>> AddPatterns(const ConfigFile& table, absl::string_view key, Role role) {
    std::optional<std::set<std::string>> common;
    for (const std::string& text : ReadPatterns(table, key)) {
      auto expression = std::make_unique<RE2>(text, Options(kPatternBytes));
      std::set<std::string> names;
      for (const auto& [name, group] : expression->NamedCapturingGroups()) {
        if (!common || common->contains(name)) names.insert(name);
      }
      common = std::move(names);
      result_.patterns_.push_back({role, static_cast<int>(result_.rules_.size()), std::move(expression)});
    }
    return common;
  }

  DiagnosisRule ReadRule(const ConfigFile& table) {
    DiagnosisRule rule;
    rule.cause = table.RequiredText("cause");
    if (!causes_.contains(rule.cause)) {
      table.Reject("cause", absl::StrCat("must be listed in `causes`, which has ", absl::StrJoin(causes_, ", ")));
    }
    rule.retry = table.RequiredText("retry");
    if (!absl::c_linear_search(kRetries, rule.retry)) {
      table.Reject("retry", absl::StrCat("must be one of ", absl::StrJoin(kRetries, ", ")));
    }
    rule.rank = static_cast<int>(table.Integer("rank", 70, 1, 100));
    rule.even_in_noise = table.Boolean("even_in_noise", false);
    if (const std::vector<std::string> unless = ReadPatterns(table, "unless"); !unless.empty()) {
      rule.unless = std::make_unique<RE2>(AnyOf(unless), Options(kPatternBytes));
    }
    const auto matched = AddPatterns(table, "match", Role::kMatch);
    if (!matched) table.Reject("match", "is missing; add it");
    std::set<std::string> captured = matched.value_or(std::set<std::string>());
    if (const auto earlier = AddPatterns(table, "after", Role::kAfter)) {
      rule.needs_earlier_line = true;
      captured.insert(earlier->begin(), earlier->end());
    }
    rule.summary = ReadSentence(table, "summary", captured);
    rule.fix = ReadSentence(table, "fix", captured);
    return rule;
  }

  static std::string ReadSentence(const ConfigFile& table, absl::string_view key,
                                  const std::set<std::string>& captured) {
    std::string text = table.RequiredText(key);
    re2::StringPiece rest(text);
    for (std::string before, name, fallback; ConsumePlaceholder(rest, before, name, fallback);) {
      if (!fallback.empty() || captured.contains(name)) continue;
      table.Reject(key, absl::StrCat("uses {", name, "}, which not every pattern captures; add (?P<", name,
                                     ">...) or write {", name, "|other words}"));
    }
    return text;
  }

  DiagnosisRules result_;
  std::set<std::string> causes_;
  std::map<std::string, std::string> terms_;
  std::vector<std::string> strip_;
  std::vector<std::string> noise_;
};

std::optional<LinePattern::Found> LinePattern::Find(absl::string_view line) const {
  std::vector<re2::StringPiece> groups(1 + expression->NumberOfCapturingGroups());
  if (!expression->Match(Piece(line), 0, line.size(), RE2::UNANCHORED, groups.data(), static_cast<int>(groups.size())))
    return std::nullopt;
  const std::size_t begin = groups.front().data() - line.data();
  Found found{.begin = begin, .end = begin + groups.front().size(), .details = {}};
  for (const auto& [name, group] : expression->NamedCapturingGroups()) {
    if (!groups[group].empty()) found.details[name] = std::string(groups[group].substr(0, 2 * kMaxDetail));
  }
  return found;
}

absl::StatusOr<DiagnosisRules> DiagnosisRules::Load(const std::vector<fs::path>& extra_files) {
  ASSIGN_OR_RETURN(std::vector<fs::path> paths, ShippedFiles());
  paths.insert(paths.end(), extra_files.begin(), extra_files.end());
  Reader reader;
  std::vector<ConfigFile> files;
  for (const fs::path& path : paths) {
    ASSIGN_OR_RETURN(ConfigFile file, ConfigFile::Load(path));
    reader.ReadNames(file);
    files.push_back(std::move(file));
  }
  for (const ConfigFile& file : files) {
    reader.ReadRules(file);
    RETURN_IF_ERROR(file.Finish());
  }
  return std::move(reader).Finish();
}

std::vector<int> DiagnosisRules::Candidates(absl::string_view line) const {
  std::vector<int> numbers;
  // Asking whether any pattern matches costs less than asking which ones do.
  if (candidates_->Match(Piece(line), nullptr)) candidates_->Match(Piece(line), &numbers);
  absl::c_sort(numbers);
  return numbers;
}

std::string DiagnosisRules::Stripped(absl::string_view line) const {
  std::string text(line);
  for (int strips = 0; strips < kMaxStripsPerLine; ++strips) {
    if (!RE2::Replace(&text, *strip_, "")) break;
  }
  return text;
}

bool DiagnosisRules::IsNoise(absl::string_view stripped) const { return RE2::PartialMatch(Piece(stripped), *noise_); }

std::string WithDetails(absl::string_view text, const LineDetails& details) {
  std::string result;
  re2::StringPiece rest = Piece(text);
  for (std::string before, name, fallback; ConsumePlaceholder(rest, before, name, fallback);) {
    const auto found = details.find(name);
    absl::StrAppend(&result, before, found == details.end() ? fallback : PrintableLine(found->second, kMaxDetail));
  }
  return result.append(rest.data(), rest.size());
}

}  // namespace wheelfarm
