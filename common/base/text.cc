#include "common/base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

namespace wheelfarm {
namespace {

// Returns the length of the printable UTF-8 character that `text` starts with, or 0.
std::size_t PrintableLength(absl::string_view text) {
  static const RE2 kPrintable(
      R"([\x20-\x7e]|\xc2[\xa0-\xbf]|[\xc3-\xdf][\x80-\xbf]|\xe0[\xa0-\xbf][\x80-\xbf]|\xed[\x80-\x9f][\x80-\xbf]|)"
      R"([\xe1-\xec\xee\xef][\x80-\xbf]{2}|\xf0[\x90-\xbf][\x80-\xbf]{2}|[\xf1-\xf3][\x80-\xbf]{3}|)"
      R"(\xf4[\x80-\x8f][\x80-\xbf]{2})",
      RE2::Latin1);
  re2::StringPiece rest(text.data(), text.size());
  return RE2::Consume(&rest, kPrintable) ? text.size() - rest.size() : 0;
}

constexpr std::size_t kMaxWordBytes = 40;

// Returns how many letters must be inserted, deleted, changed or swapped with the next to turn `from` into `to`.
std::size_t EditDistance(const std::string& from, const std::string& to) {
  std::vector<std::vector<std::size_t>> distance(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  for (std::size_t i = 0; i <= from.size(); ++i) {
    for (std::size_t j = 0; j <= to.size(); ++j) {
      std::size_t& best = distance[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      best = std::min({distance[i - 1][j], distance[i][j - 1], distance[i - 1][j - 1]}) + 1;
      if (from[i - 1] == to[j - 1]) best = distance[i - 1][j - 1];
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        best = std::min(best, distance[i - 2][j - 2] + 1);
    }
  }
  return distance.back().back();
}

}  // namespace

std::string EscapeBidiControls(std::string text) {
  static const auto* const escapes = [] {
    auto* pairs = new std::vector<std::pair<std::string, std::string>>{{"\xd8\x9c", "\\u061c"}};
    for (const int code :
         {0x200e, 0x200f, 0x2028, 0x2029, 0x202a, 0x202b, 0x202c, 0x202d, 0x202e, 0x2066, 0x2067, 0x2068, 0x2069}) {
      pairs->emplace_back(
          std::string{'\xe2', static_cast<char>(0x80 | (code >> 6 & 0x3f)), static_cast<char>(0x80 | (code & 0x3f))},
          absl::StrCat("\\u", absl::Hex(code)));
    }
    return pairs;
  }();
  if (text.find_first_of("\xd8\xe2") != std::string::npos) absl::StrReplaceAll(*escapes, &text);
  return text;
}

std::string PrintableLine(absl::string_view text, std::size_t max_bytes) {
  std::string line;
  while (!text.empty()) {
    if (line.size() >= max_bytes) return EscapeBidiControls(line + "...");
    if (const std::size_t length = PrintableLength(text); length > 0) {
      line.append(text.data(), length);
      text.remove_prefix(length);
    } else {
      line += absl::ascii_isspace(text.front()) ? ' ' : '?';
      text.remove_prefix(1);
    }
  }
  return EscapeBidiControls(std::move(line));
}

std::string Quoted(absl::string_view text) { return absl::StrCat("'", PrintableLine(text, 100), "'"); }

std::string ShellQuote(absl::string_view word) {
  static const RE2 kPlain(R"([A-Za-z0-9_@%+=:,./-]+)");
  if (RE2::FullMatch(std::string(word), kPlain)) return std::string(word);
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}), "'");
}

std::string ShellCommand(const std::vector<std::string>& words) {
  return absl::StrJoin(words, " ", [](std::string* out, const std::string& word) { *out += ShellQuote(word); });
}

std::string HtmlEscape(absl::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string UrlEscape(absl::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || absl::StrContains("-._~", c)) {
      escaped += c;
    } else {
      escaped += absl::AsciiStrToUpper(absl::StrCat("%", absl::Hex(static_cast<unsigned char>(c), absl::kZeroPad2)));
    }
  }
  return escaped;
}

std::string FormatEnumName(absl::string_view name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"_", " "}});
}

std::string LowerAndTrim(absl::string_view text) { return absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)); }

std::string JoinWithAnd(const std::vector<std::string>& items, absl::string_view conjunction) {
  if (items.size() < 2) return absl::StrJoin(items, "");
  return absl::StrCat(absl::StrJoin(items.begin(), items.end() - 1, ", "), " ", conjunction, " ", items.back());
}

std::string LastLine(absl::string_view text) {
  text = absl::StripTrailingAsciiWhitespace(text);
  return std::string(absl::StripLeadingAsciiWhitespace(text.substr(text.rfind('\n') + 1)));
}

bool IsValidName(absl::string_view text) {
  static const RE2 kName("[A-Za-z0-9][A-Za-z0-9._-]{0,63}");
  return RE2::FullMatch(std::string(text), kName);
}

std::string DecodeTextFile(absl::string_view bytes) {
  if (!absl::StartsWith(bytes, "\xff\xfe") && !absl::StartsWith(bytes, "\xfe\xff")) {
    return std::string(absl::StripPrefix(bytes, "\xef\xbb\xbf"));
  }
  // iconv would need the system's modules for it, which a package's own glibc cannot load.
  std::u16string units((bytes.size() - 1) / 2, u'\0');
  bytes.copy(reinterpret_cast<char*>(units.data()), bytes.size() - 2, 2);
  if (bytes.front() == '\xfe') {
    for (char16_t& unit : units) unit = __builtin_bswap16(unit);
  }
  try {
    return bytes.size() % 2 == 0 ? std::filesystem::path(units).string() : std::string(bytes);
  } catch (const std::filesystem::filesystem_error&) {
    return std::string(bytes);  // It is not UTF-16 after all, and the caller's parser will say what is wrong.
  }
}

std::string NearestSpelling(absl::string_view input, const std::vector<std::string>& choices) {
  const std::string word = LowerAndTrim(input);
  if (word.size() > kMaxWordBytes) return "";
  std::string nearest;
  std::size_t best = word.size() < 6 ? 2 : 3;
  for (const std::string& choice : choices) {
    const bool shares_start = word.size() >= 3 && (choice.starts_with(word) || word.starts_with(choice));
    const std::size_t distance = std::min(EditDistance(word, choice), shares_start ? 1 : best);
    if (distance >= best) continue;
    best = distance;
    nearest = choice;
  }
  return nearest;
}

}  // namespace wheelfarm
