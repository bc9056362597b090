// The rules that explain a failed build, read from TOML files. See docs/diagnosis-rules.md.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>
#include <re2/re2.h>
#include <re2/set.h>

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace wheelfarm {

// Maps each named group of a pattern to the text that it captured.
using LineDetails = std::map<std::string, std::string>;

// One [[rule]] table, without its `match` and `after` patterns.
struct DiagnosisRule {
  std::string cause;
  std::string retry;
  int rank = 0;
  std::string summary;
  std::string fix;
  bool needs_earlier_line = false;
  bool even_in_noise = false;
  std::unique_ptr<RE2> unless;  // May be null.
};

// One regular expression from the rule files, and what it means when a line matches it.
struct LinePattern {
  enum class Role {
    kSuccess,  // All that came before was harmless.
    kRestart,  // Another command begins.
    kError,    // Worth showing if no rule applies.
    kMatch,    // Makes its rule apply.
    kAfter,    // The earlier line that its rule needs.
  };
  struct Found {
    std::size_t begin;
    std::size_t end;
    LineDetails details;
  };

  std::optional<Found> Find(absl::string_view line) const;

  Role role;
  int rule;  // For kMatch and kAfter.
  std::unique_ptr<RE2> expression;
};

// A compiled set of rules. It is thread-safe.
class DiagnosisRules {
 public:
  // Loads the rules that ship with the programs, and then those of `extra_files`. Returns INVALID_ARGUMENT, naming the
  // file and line, for a bad file, and INTERNAL if the shipped rules are missing.
  static absl::StatusOr<DiagnosisRules> Load(const std::vector<fs::path>& extra_files = {});

  // Returns, in order, the indexes of the patterns that may match once `line` is stripped. It makes one pass over the
  // line however many patterns there are, and for most lines it finds none.
  std::vector<int> Candidates(absl::string_view line) const;
  // Returns the line without time stamps and echoed commands.
  std::string Stripped(absl::string_view line) const;
  bool IsNoise(absl::string_view stripped) const;

  const LinePattern& pattern(int number) const { return patterns_[number]; }
  const DiagnosisRule& rule(int number) const { return rules_[number]; }

 private:
  class Reader;
  DiagnosisRules() = default;

  std::vector<DiagnosisRule> rules_;
  std::vector<LinePattern> patterns_;
  std::unique_ptr<RE2::Set> candidates_;
  std::unique_ptr<RE2> strip_;
  std::unique_ptr<RE2> noise_;
};

// Replaces each {name} or {name|fallback} in a summary or a fix with what the pattern captured.
std::string WithDetails(absl::string_view text, const LineDetails& details);

}  // namespace wheelfarm
