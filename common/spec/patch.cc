#include "common/spec/patch.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

namespace wheelfarm {

absl::StatusOr<std::string> CleanPatch(std::string text, const std::string& name) {
  static const RE2 kChange(R"((?m)^(?:--- .*\n\+\+\+ .*\n@@ -\d|rename from |new mode |(?:new|deleted) file mode ))",
                           RE2::Latin1);
  static const RE2 kBinary(R"((?m)^(?:GIT binary patch|Binary files .* differ)$)", RE2::Latin1);
  // diff ends its own lines with LF, even for a file that has CRLF.
  static const RE2 kSavedOnWindows(R"((?m)^(?:\+\+\+ |diff --git ).*\r$)", RE2::Latin1);
  if (RE2::PartialMatch(text, kSavedOnWindows)) absl::StrReplaceAll({{"\r\n", "\n"}}, &text);
  if (!absl::StrContains(text, '\n')) absl::StrReplaceAll({{"\r", "\n"}}, &text);
  text += '\n';
  while (absl::EndsWith(text, "\n\n")) text.pop_back();
  if (RE2::PartialMatch(text, kBinary)) {
    return absl::InvalidArgumentError(
        name + " changes a binary file, which a patch here cannot; apply it to a clone, and give that as --source");
  }
  if (RE2::PartialMatch(text, kChange)) return text;
  return absl::InvalidArgumentError(name + " is not a unified diff; make one with 'git diff' or 'diff -u'");
}

}  // namespace wheelfarm
