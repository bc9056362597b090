// String helpers, most of which make untrusted text safe for a terminal, a shell, a page or a URL.
#pragma once

#include <absl/strings/string_view.h>

#include <cstddef>
#include <string>
#include <vector>

namespace wheelfarm {

// Replaces the characters that reorder or break the text around them, such as U+202E, with escapes.
std::string EscapeBidiControls(std::string text);

// Returns `text` as one line of valid UTF-8 with no control characters. Text past `max_bytes` is replaced with "...".
std::string PrintableLine(absl::string_view text, std::size_t max_bytes = 2000);

// Returns `text` printable, shortened and in single quotes, for echoing user input in a message.
std::string Quoted(absl::string_view text);

// Returns `word` as one word of a POSIX shell, quoted only if it has to be.
std::string ShellQuote(absl::string_view word);
std::string ShellCommand(const std::vector<std::string>& words);

std::string HtmlEscape(absl::string_view text);

// Percent-encodes everything but letters, digits and "-._~".
std::string UrlEscape(absl::string_view text);

// Formats the name of an enum value for people: "WORKER_FAULT" gives "worker fault".
std::string FormatEnumName(absl::string_view name);

// Returns `text` in lower case, without white space at either end.
std::string LowerAndTrim(absl::string_view text);

// Joins items as "a", "a and b" or "a, b and c".
std::string JoinWithAnd(const std::vector<std::string>& items, absl::string_view conjunction = "and");

// Returns the last line that is not blank.
std::string LastLine(absl::string_view text);

// Returns whether `text` has 1 to 64 letters, digits, dots, dashes or underscores, and starts with a letter or digit.
bool IsValidName(absl::string_view text);

// Converts a text file as editors save it (UTF-8, or UTF-16 with a byte order mark) to UTF-8 without a mark.
std::string DecodeTextFile(absl::string_view bytes);

// Returns the choice that `input` is a typo or an abbreviation of, or an empty string if no choice is close.
std::string NearestSpelling(absl::string_view input, const std::vector<std::string>& choices);

}  // namespace wheelfarm
