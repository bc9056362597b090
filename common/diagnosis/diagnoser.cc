#include "common/diagnosis/diagnoser.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

using Role = LinePattern::Role;

constexpr std::size_t kMaxShown = 390;
constexpr std::size_t kShownOfLongStart = 120;
constexpr std::size_t kMaxLines = 4;
constexpr std::size_t kMaxEarlierLines = 32;

bool IsInsideCharacter(absl::string_view text, std::size_t at) { return at < text.size() && (text[at] & 0xc0) == 0x80; }

// Returns up to `size` bytes from `begin`, without splitting a character.
absl::string_view Characters(absl::string_view text, std::size_t begin, std::size_t size) {
  std::size_t end = std::min(text.size(), begin + size);
  for (int step = 0; step < 3 && begin < end && IsInsideCharacter(text, begin); ++step) ++begin;
  for (int step = 0; step < 3 && begin < end && IsInsideCharacter(text, end); ++step) --end;
  return text.substr(begin, end - begin);
}

// A match that is too long keeps its start and its end, where a message has its subject and its reason.
std::string Excerpt(absl::string_view line, std::size_t begin, std::size_t end) {
  std::string middle;
  if (end - begin > kMaxShown) {
    const std::size_t tail = kMaxShown - kShownOfLongStart;
    middle = absl::StrCat(Characters(line, begin, kShownOfLongStart), "...", Characters(line, end - tail, tail));
  } else {
    const std::size_t spare = kMaxShown - (end - begin);
    end = std::min(line.size(), std::max(end + spare / 2, kMaxShown));
    begin = end - std::min(end, kMaxShown);
    middle = std::string(Characters(line, begin, end - begin));
  }
  return absl::StrCat(begin > 0 ? "..." : "", middle, end < line.size() ? "..." : "");
}

// gcc curls its quotes in a UTF-8 locale, and they are often garbled by being read as Latin-1 on the way.
// Returns `text`, or a view of `buffer`.
absl::string_view WithStraightQuotes(absl::string_view text, std::string& buffer) {
  // Longer forms come before their beginnings.
  static constexpr std::array<absl::string_view, 7> kQuotes = {"\u2018",
                                                               "\u2019",
                                                               "\u00e2\xc2\x80\xc2\x98",
                                                               "\u00e2\xc2\x80\xc2\x99",
                                                               "\u00e2\u20ac\u02dc",
                                                               "\u00e2\u20ac\u2122",
                                                               "\u00e2"};
  const char lead = absl::StrContains(text, "\u00e2") ? '\xc3' : '\xe2';
  std::size_t at = text.find(lead);
  if (at == absl::string_view::npos) return text;
  buffer.clear();
  for (; at != absl::string_view::npos; at = text.find(lead)) {
    buffer.append(text.data(), at);
    text.remove_prefix(at);
    const auto* const quote = absl::c_find_if(kQuotes, [&](absl::string_view q) { return absl::StartsWith(text, q); });
    buffer += quote == kQuotes.end() ? lead : '\'';
    text.remove_prefix(quote == kQuotes.end() ? 1 : quote->size());
  }
  return buffer.append(text.data(), text.size());
}

bool CanAddLine(absl::string_view text, const std::vector<DecidingLine>& lines) {
  return lines.size() < kMaxLines && absl::c_none_of(lines, [&](const DecidingLine& l) { return l.text == text; });
}

void AddLine(DecidingLine line, std::vector<DecidingLine>& lines) {
  const bool same_line = !lines.empty() && lines.back().number == line.number;
  if (!same_line && CanAddLine(line.text, lines)) lines.push_back(std::move(line));
}

bool DetailsAgree(const LineDetails& some, const LineDetails& others) {
  return absl::c_all_of(some, [&](const auto& detail) {
    const auto other = others.find(detail.first);
    return other == others.end() || other->second == detail.second;
  });
}

Diagnosis UnknownDiagnosis(const char* summary, const char* fix, std::vector<DecidingLine> lines) {
  return {.cause = "unknown", .retry = "no", .summary = summary, .fix = fix, .lines = std::move(lines)};
}

}  // namespace

Diagnoser::Diagnoser(const DiagnosisRules& rules)
    : rules_(rules), splitter_([this](const LogLine& line) { ReadLine(line); }) {}

void Diagnoser::ReadLine(const LogLine& line) {
  if (!line.continued) {
    last_line_.number = line.number;
    last_line_.text.assign(line.text.data(), std::min(line.text.size(), 2 * kMaxShown));
  }
  const absl::string_view text = WithStraightQuotes(line.text, straight_);
  std::vector<int> candidates = rules_.Candidates(text);
  std::erase_if(candidates, [&](int number) { return !CouldMatter(rules_.pattern(number), line.text); });
  if (candidates.empty()) return;

  const std::string stripped = rules_.Stripped(text);
  const bool noise = rules_.IsNoise(stripped) || (line.continued && rules_.IsNoise(rules_.Stripped(last_line_.text)));
  for (const int number : candidates) {
    const LinePattern& pattern = rules_.pattern(number);
    if (!Admits(pattern, stripped, noise)) continue;
    std::optional<LinePattern::Found> found = pattern.Find(stripped);
    if (!found) continue;
    std::string shown =
        line.text.size() <= kMaxShown ? std::string(line.text) : Excerpt(stripped, found->begin, found->end);
    Record(pattern, {.lines = {{line.number, std::move(shown)}}, .details = std::move(found->details)});
  }
}

// This skips the slow steps for a log that repeats an error a million times.
bool Diagnoser::CouldMatter(const LinePattern& pattern, absl::string_view line) const {
  if (pattern.role == Role::kSuccess || pattern.role == Role::kRestart) return true;
  if (pattern.role == Role::kError) return CanAddLine(line, current_.errors);
  if (pattern.rule == current_.rule) return pattern.role == Role::kMatch && CanAddLine(line, current_.evidence.lines);
  if (current_.rule >= 0 && rules_.rule(pattern.rule).rank <= rules_.rule(current_.rule).rank) return false;
  const auto earlier = current_.earlier_lines.find(pattern.rule);
  if (earlier == current_.earlier_lines.end()) {
    return pattern.role == Role::kAfter || !rules_.rule(pattern.rule).needs_earlier_line;
  }
  return pattern.role == Role::kMatch ||
         absl::c_all_of(earlier->second, [&](const Evidence& e) { return CanAddLine(line, e.lines); });
}

bool Diagnoser::Admits(const LinePattern& pattern, const std::string& stripped, bool noise) const {
  if (pattern.role == Role::kSuccess || pattern.role == Role::kRestart) return true;
  if (pattern.role == Role::kError) return !noise;
  const DiagnosisRule& rule = rules_.rule(pattern.rule);
  if (noise && pattern.role == Role::kMatch && !rule.even_in_noise) return false;
  return rule.unless == nullptr || !RE2::PartialMatch(stripped, *rule.unless);
}

void Diagnoser::Record(const LinePattern& pattern, Evidence found) {
  switch (pattern.role) {
    case Role::kSuccess:
      current_ = {};
      previous_ = {};
      succeeded_ = true;
      break;
    case Role::kRestart:
      // Bazel's client may warn before these lines, so earlier lines are kept unless a command ended in failure.
      if (!current_.empty()) previous_ = std::exchange(current_, {});
      succeeded_ = false;
      break;
    case Role::kError:
      AddLine(std::move(found.lines.front()), current_.errors);
      break;
    case Role::kMatch:
      Apply(pattern.rule, std::move(found));
      break;
    case Role::kAfter:
      std::deque<Evidence>& earlier = current_.earlier_lines[pattern.rule];
      earlier.push_front(std::move(found));
      if (earlier.size() > kMaxEarlierLines) earlier.pop_back();
      break;
  }
}

void Diagnoser::Apply(int rule, Evidence found) {
  if (rules_.rule(rule).needs_earlier_line) {
    const std::deque<Evidence>& earlier = current_.earlier_lines[rule];
    const auto partner =
        absl::c_find_if(earlier, [&](const Evidence& e) { return DetailsAgree(e.details, found.details); });
    if (partner == earlier.end()) return;
    if (rule != current_.rule) found.lines.insert(found.lines.begin(), partner->lines.front());
    found.details.insert(partner->details.begin(), partner->details.end());
  }
  if (rule == current_.rule) {
    AddLine(std::move(found.lines.front()), current_.evidence.lines);
  } else if (current_.rule < 0 || rules_.rule(rule).rank > rules_.rule(current_.rule).rank) {
    current_.rule = rule;
    current_.evidence = std::move(found);
  }
}

Diagnosis Diagnoser::Finish() {
  splitter_.Finish();
  const Findings& findings = current_.empty() ? previous_ : current_;
  const DecidingLine last = {last_line_.number, Excerpt(last_line_.text, 0, 0)};
  Diagnosis diagnosis;
  if (findings.rule >= 0) {
    const DiagnosisRule& rule = rules_.rule(findings.rule);
    diagnosis = {.cause = rule.cause,
                 .retry = rule.retry,
                 .summary = WithDetails(rule.summary, findings.evidence.details),
                 .fix = WithDetails(rule.fix, findings.evidence.details),
                 .lines = findings.evidence.lines};
  } else if (!findings.errors.empty()) {
    diagnosis = UnknownDiagnosis("No rule explains these errors.", "Read the log from the first of these lines.",
                                 findings.errors);
  } else if (last.number == 0) {
    diagnosis = UnknownDiagnosis("The log is empty.", "Capture standard error too, since Bazel writes there.", {});
  } else if (succeeded_) {
    diagnosis = UnknownDiagnosis("The build succeeded, and no known error follows it.",
                                 "If a later step failed, read the end of the log.", {last});
  } else {
    diagnosis =
        UnknownDiagnosis("The log shows no known error.",
                         "Read the end of the log, and check that it is whole and includes standard error.", {last});
  }
  for (DecidingLine& line : diagnosis.lines) line.text = PrintableLine(line.text);
  return diagnosis;
}

absl::StatusOr<v1::Diagnosis> DiagnoseLogFile(const Fd& log, const DiagnosisRules& rules, const CancellationToken& stop,
                                              const std::vector<std::string>& causes) {
  constexpr const char* kCausePrefix = "wheelfarm-cause ";
  Diagnoser diagnoser(rules);
  RETURN_IF_ERROR(ReadInChunks(log, [&](absl::string_view piece) {
    diagnoser.Read(piece);
    return stop.cancelled() ? absl::CancelledError("interrupted") : absl::OkStatus();
  }));
  for (const std::string& cause : causes) diagnoser.Read(absl::StrCat("\n", kCausePrefix, cause));
  const Diagnosis found = diagnoser.Finish();
  v1::Diagnosis diagnosis;
  diagnosis.set_cause(found.cause);
  diagnosis.set_retry(found.retry);
  diagnosis.set_summary(found.summary);
  diagnosis.set_fix(found.fix);
  for (const DecidingLine& line : found.lines) {
    if (line.text.starts_with(kCausePrefix)) continue;
    v1::Diagnosis::Line& added = *diagnosis.add_lines();
    added.set_number(line.number);
    added.set_text(line.text);
  }
  return diagnosis;
}

void InsertJobId(int64_t job_id, v1::Diagnosis& diagnosis) {
  absl::StrReplaceAll(
      {{"job-N'", absl::StrCat("job-", job_id, "'")}, {"retry N'", absl::StrCat("retry ", job_id, "'")}},
      diagnosis.mutable_fix());
}

}  // namespace wheelfarm
