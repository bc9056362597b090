// Text that came from elsewhere, made safe for where it is going.
#pragma once

#include <absl/strings/string_view.h>

#include <cstddef>
#include <string>
#include <vector>

namespace wheelfarm {

// Writes the characters that reorder or break the text around them, such as U+202E, as escapes.
std::string WithDirectionsEscaped(std::string text);

// Valid UTF-8 on one line, with no control characters, cut with "..." past `max_bytes`.
std::string PrintableLine(absl::string_view text, std::size_t max_bytes = 2000);

// For echoing what a person typed in a message: printable, short and in quotes.
std::string Quoted(absl::string_view text);

// One word of a POSIX shell, quoted only if it has to be.
std::string ShellWord(absl::string_view word);
std::string ShellCommand(const std::vector<std::string>& words);

std::string HtmlEscaped(absl::string_view text);

// Percent-encodes all but letters, digits and "-._~".
std::string UrlEscaped(absl::string_view text);

// An enum value's name for people: "WORKER_FAULT" gives "worker fault".
std::string EnumWord(absl::string_view name);

// In lower case, without space at either end.
std::string LowerAndTrim(absl::string_view text);

// "a", "a and b", "a, b and c".
std::string JoinWithAnd(const std::vector<std::string>& items, absl::string_view conjunction = "and");

// The last line that is not blank.
std::string LastLine(absl::string_view text);

// Whether `text` has 1 to 64 letters, digits, dots, dashes or underscores, and starts with a letter or digit.
bool IsValidName(absl::string_view text);

// UTF-8 without a byte order mark, from a text file as editors save it: UTF-8, or UTF-16 with a mark.
std::string DecodeTextFile(absl::string_view bytes);

}  // namespace wheelfarm
