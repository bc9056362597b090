#include "worker/steps/output_reader.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxLine = 4096;

int64_t Count(const std::string& digits) {
  int64_t count = 0;
  return absl::SimpleAtoi(absl::StrReplaceAll(digits, {{",", ""}}), &count) ? count : 0;
}

// Parses a list such as "14 remote cache hit, 3 internal, 2 local". Internal actions are never cached.
void ReadSummary(const std::string& kinds, v1::Progress& progress) {
  int64_t cached = 0;
  int64_t run = 0;
  for (const absl::string_view part : absl::StrSplit(kinds, ", ")) {
    const std::pair<std::string, std::string> words = absl::StrSplit(part, absl::MaxSplits(' ', 1));
    if (words.second == "remote cache hit") {
      cached += Count(words.first);
    } else if (words.second != "internal" && !absl::EndsWith(words.second, "cache hit")) {
      run += Count(words.first);
    }
  }
  progress.set_actions_cached(cached);
  progress.set_actions_run(run);
}

}  // namespace

void OutputReader::Read(absl::string_view piece, v1::Progress& progress) {
  while (!piece.empty()) {
    const std::size_t end = piece.find_first_of("\r\n");
    const absl::string_view part = piece.substr(0, std::min(end, kMaxLine - line_.size()));
    line_.append(part.data(), part.size());
    if (end == absl::string_view::npos) return;
    ReadLine(progress);
    line_.clear();
    piece.remove_prefix(end + 1);
  }
}

void OutputReader::ReadLine(v1::Progress& progress) {
  static const RE2 kCounter(R"(^\[([\d,]{1,12}) / ([\d,]{1,12})\])");
  static const RE2 kSummary(R"(^INFO: [\d,]+ process(?:es)?[:,] (.{1,300}?)\.?$)");
  static const RE2 kCompleted(R"(^INFO: Build completed successfully, ([\d,]{1,12}) total action)");
  static const RE2 kCompilerError(R"(^\S+(:\d+|\(\d+\))?: (fatal |internal compiler )?error[: ]|^nvcc fatal)");
  static const RE2 kError("^(ERROR|FATAL|fatal):");
  if (absl::StripAsciiWhitespace(line_).empty()) return;
  last_line_ = line_;
  std::string first;
  std::string second;
  if (RE2::PartialMatch(line_, kCounter, &first, &second)) {
    progress.set_actions_done(Count(first));
    progress.set_actions_total(Count(second));
  } else if (RE2::PartialMatch(line_, kSummary, &first)) {
    ReadSummary(first, progress);
  } else if (RE2::PartialMatch(line_, kCompleted, &first)) {
    progress.set_actions_done(Count(first));
    progress.set_actions_total(Count(first));
  } else if (first_error_.empty() && RE2::PartialMatch(line_, kError)) {
    first_error_ = line_;
  } else if (first_compiler_error_.empty() && RE2::PartialMatch(line_, kCompilerError)) {
    first_compiler_error_ = line_;
  }
}

std::string OutputReader::ErrorSummary() const {
  for (const std::string* line : {&first_compiler_error_, &first_error_, &line_, &last_line_}) {
    if (!line->empty()) return PrintableLine(*line, 500);
  }
  return "it printed nothing";
}

}  // namespace wheelfarm
