#include "common/spec/patch.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <optional>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

// Counts a hunk's lines down from what its header announces.
struct Hunk {
  static std::optional<Hunk> StartingWith(absl::string_view line) {
    static const RE2 kHeader(R"(^@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@)", RE2::Latin1);
    std::string removed;
    std::string added;
    if (!RE2::PartialMatch(re2::StringPiece(line.data(), line.size()), kHeader, &removed, &added)) return std::nullopt;
    return Hunk{removed.empty() ? 1 : std::stoi(removed), added.empty() ? 1 : std::stoi(added)};
  }

  bool is_open() const { return old_lines > 0 || new_lines > 0; }

  // Returns whether the line can be the hunk's next. Editors strip the space from a line of context.
  bool Consume(absl::string_view line) {
    const char mark = line.empty() || line == "\r" || line.front() == '\t' ? ' ' : line.front();
    if (mark == ' ' || mark == '-') --old_lines;
    if (mark == ' ' || mark == '+') --new_lines;
    return absl::StrContains(" -+\\", mark) && old_lines >= 0 && new_lines >= 0;
  }

  int old_lines = 0;
  int new_lines = 0;
};

absl::Status IncompletePatchError(const std::string& name, absl::string_view how) {
  return absl::InvalidArgumentError(absl::StrCat(name, " ", how, "; make or download the patch again"));
}

// `rest` is what follows the last hunk.
bool EndsInHeader(const std::string& rest) {
  static const RE2 kNamesFiles(R"((?:^|\n)(?:--- \S.*(?:\n\+.*)?(?:\n@.*)?|@(?:@.*)?)\s*$)", RE2::Latin1);
  // These are git's changes that need no hunk. The digest is that of an empty file.
  static const RE2 kNeedsNoHunk(R"(\n(?:new mode \d{6}|(?:rename|copy) to .|index .*(?:e69de29|473a0f4)))",
                                RE2::Latin1);
  static const RE2 kAnnouncesHunks(R"(\nindex \w*[1-9a-f]\w*\.\.\w*[1-9a-f])", RE2::Latin1);
  if (RE2::PartialMatch(rest, kNamesFiles)) return true;
  const std::size_t last_file = ("\n" + rest).rfind("\ndiff --git ");
  if (last_file == std::string::npos) return false;
  const std::string header = rest.substr(last_file);
  return !RE2::PartialMatch(header, kNeedsNoHunk) || RE2::PartialMatch(header, kAnnouncesHunks);
}

// Returns the offset at which the last hunk ends. GNU patch would silently apply part of a patch that was cut short.
absl::StatusOr<std::size_t> EndOfHunks(absl::string_view text, const std::string& name) {
  Hunk hunk;
  std::size_t end = 0;
  int number = 0;
  int header_number = 0;
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(text, "\n"), '\n')) {
    ++number;
    if (!hunk.is_open()) {
      hunk = Hunk::StartingWith(line).value_or(Hunk());
      header_number = number;
      continue;
    }
    if (!hunk.Consume(line)) {
      hunk.old_lines = -1;
      break;
    }
    end = line.end() + 1 - text.begin();
    if (end > text.size() && line.substr(0, 1) == "+") {
      return absl::InvalidArgumentError(
          name + " ends within an added line, so it may be cut short; if it is whole, end it with a line break");
    }
  }
  if (hunk.old_lines != 0 || hunk.new_lines != 0) {
    return IncompletePatchError(name, absl::StrCat("is cut short or damaged: the hunk at line ", header_number,
                                                   " does not have the lines that it announces"));
  }
  if (EndsInHeader(std::string(text.substr(std::min(end, text.size())))))
    return IncompletePatchError(name, "is cut short within a header");
  return end;
}

}  // namespace

absl::StatusOr<std::string> CleanPatch(std::string text, const std::string& name) {
  static const RE2 kChange(R"((?m)^(?:--- .*\n\+\+\+ .*\n@@ -\d|rename from |new mode |(?:new|deleted) file mode ))",
                           RE2::Latin1);
  static const RE2 kBinary(R"((?m)^(?:GIT binary patch|Binary files .* differ)$)", RE2::Latin1);
  // diff ends its own lines with LF, even for a file that has CRLF.
  static const RE2 kSavedOnWindows(R"((?m)^(?:\+\+\+ |diff --git ).*\r$)", RE2::Latin1);
  if (RE2::PartialMatch(text, kSavedOnWindows)) absl::StrReplaceAll({{"\r\n", "\n"}}, &text);
  if (!absl::StrContains(text, '\n')) absl::StrReplaceAll({{"\r", "\n"}}, &text);
  if (RE2::PartialMatch(text, kBinary)) {
    return absl::InvalidArgumentError(
        name + " changes a binary file, which a patch here cannot; apply it to a clone, and give that as --source");
  }
  if (!RE2::PartialMatch(text, kChange))
    return absl::InvalidArgumentError(name + " is not a unified diff; make one with 'git diff' or 'diff -u'");
  ASSIGN_OR_RETURN(const std::size_t end, EndOfHunks(text, name));
  text += '\n';
  const std::size_t last_line =
      text.find('\n', std::max(text.find_last_not_of(" \t\n"), std::max<std::size_t>(end, 1) - 1));
  text.resize(last_line + 1);
  return text;
}

}  // namespace wheelfarm
