#include "cli/login/pip_settings.h"

#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

namespace wheelfarm {
namespace {

// The files may be in any encoding, so every pattern here reads bytes.
const RE2& GlobalHeading() {
  static const RE2 kHeading(R"((?m)(^(?:\xef\xbb\xbf)?[ \t]*\[global\].*\n))", RE2::Latin1);
  return kHeading;
}

// These are offsets in the config: of the key's whole lines, and of its value.
struct CertKey {
  std::size_t begin;
  std::size_t value_begin;
  std::size_t value_end;
  std::size_t end;
};

std::vector<CertKey> FindCertKeys(const std::string& config) {
  static const RE2 kKey(R"((?im)(^([ \t]*)cert[ \t]*[=:][ \t]*(.*?)[ \t\r]*(?:\n|\z)))", RE2::Latin1);
  static const RE2 kNextLine(R"(([ \t]+)([^\s#;].*?)[ \t\r]*(?:\n|\z))", RE2::Latin1);
  const auto offset = [&](re2::StringPiece piece) -> std::size_t { return piece.data() - config.data(); };
  std::vector<CertKey> keys;
  re2::StringPiece rest(config);
  for (re2::StringPiece line, indent, value; RE2::FindAndConsume(&rest, kKey, &line, &indent, &value);) {
    // A line that is indented further continues the value.
    re2::StringPiece after = rest;
    re2::StringPiece next_indent;
    re2::StringPiece next_value;
    if (value.empty() && RE2::Consume(&after, kNextLine, &next_indent, &next_value) &&
        next_indent.size() > indent.size())
      std::tie(rest, value) = std::pair(after, next_value);
    keys.push_back({offset(line), offset(value), offset(value) + value.size(), offset(rest)});
  }
  return keys;
}

// Returns the netrc without the entries that `is_dropped` chooses. It gets each entry's host and its other words.
std::string WithoutEntries(std::string netrc,
                           absl::FunctionRef<bool(const std::string&, const std::string&)> is_dropped) {
  static const RE2 kEntryOrComment(
      R"(#.*|\b(machine\s+(\S+)((?:\s+(?:login|user|account|password)\s+\S+)*)[ \t\r]*\n?))", RE2::Latin1);
  std::string kept;
  re2::StringPiece rest(netrc);
  const char* copied = netrc.data();
  re2::StringPiece entry;
  for (std::string host, words; RE2::FindAndConsume(&rest, kEntryOrComment, &entry, &host, &words);) {
    if (entry.empty() || !is_dropped(host, words)) continue;
    kept.append(copied, entry.data());
    copied = rest.data();
  }
  return kept + netrc.substr(copied - netrc.data());
}

}  // namespace

std::vector<std::string> PipCertSettings(const std::string& config) {
  std::vector<std::string> values;
  for (const CertKey& key : FindCertKeys(config))
    values.push_back(config.substr(key.value_begin, key.value_end - key.value_begin));
  return values;
}

std::string WithPipCertSettings(const std::string& config, const std::vector<std::string>& values) {
  std::string edited = config;
  const std::vector<CertKey> keys = FindCertKeys(config);
  for (std::size_t index = keys.size(); index-- > 0;) {
    const CertKey& key = keys[index];
    if (values.at(index).empty()) {
      edited.erase(key.begin, key.end - key.begin);
    } else {
      edited.replace(key.value_begin, key.value_end - key.value_begin, values[index]);
    }
  }
  return !keys.empty() && absl::StripAsciiWhitespace(edited) == "[global]" ? "" : edited;
}

std::string WithGlobalCertKey(std::string config) {
  static const RE2 kHeading(R"((?m)(^[ \t]*\[))", RE2::Latin1);
  static const RE2 kIndent(R"(^(?:[ \t\r]*(?:[#;].*)?\n)*([ \t]*))", RE2::Latin1);
  if (!config.empty() && !config.ends_with('\n')) config += '\n';
  if (!RE2::PartialMatch(config, GlobalHeading())) config += "[global]\n";
  re2::StringPiece heading;
  RE2::PartialMatch(config, GlobalHeading(), &heading);
  const std::size_t start = heading.data() + heading.size() - config.data();
  std::string section = config.substr(start);
  // An indented key would otherwise be read as the continuation of the new one.
  std::string indent;
  RE2::PartialMatch(section, kIndent, &indent);
  if (RE2::PartialMatch(section, kHeading, &heading)) section.resize(heading.data() - section.data());
  return FindCertKeys(section).empty() ? config.insert(start, indent + "cert = \n") : config;
}

absl::StatusOr<std::string> NetrcWithToken(std::string netrc, const std::string& host, const std::string& token) {
  bool has_other_password = false;
  netrc = WithoutEntries(netrc, [&](const std::string& machine, const std::string& words) {
    if (!absl::EqualsIgnoreCase(machine, host)) return false;
    has_other_password = has_other_password || !absl::StrContains(words, "wf_");
    return true;
  });
  if (has_other_password) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it has another password for ", host,
        ", and pip can use only one for each host; remove that entry, or ask for a public_url with another host name"));
  }
  // An entry after `default`, or within a macro, would be ignored.
  return absl::StrCat("machine ", host, " login wheelfarm password ", token, "\n", netrc);
}

std::string NetrcWithoutToken(const std::string& netrc, const std::string& token) {
  const RE2 password(absl::StrCat(R"(\spassword\s+"?)", RE2::QuoteMeta(token), R"("?(\s|$))"), RE2::Latin1);
  return WithoutEntries(netrc, [&](const std::string&, const std::string& words) {
    return !token.empty() && RE2::PartialMatch(words, password);
  });
}

}  // namespace wheelfarm
