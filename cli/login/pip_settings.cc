#include "cli/login/pip_settings.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

namespace wheelfarm {
namespace {

constexpr const char* kAddedMark = "# wheelfarm login added the next line\n";
constexpr const char* kReplacedMark = "# before wheelfarm login: ";

// The files may be in any encoding. The groups are the whole line, and the value.
const RE2& CertLine() {
  static const RE2 kLine(R"((?im)^([ \t]*cert[ \t]*[=:][ \t]*(.*?)[ \t\r]*)$)", RE2::Latin1);
  return kLine;
}

std::string NetrcLine(const std::string& host, const std::string& token) {
  return absl::StrCat("machine ", host, " login wheelfarm password ", token, "\n");
}

}  // namespace

std::string PipCertSetting(const std::string& config) {
  std::string value;
  RE2::PartialMatch(config, CertLine(), nullptr, &value);
  return value;
}

std::string PipConfigWithBundle(std::string config, const fs::path& bundle) {
  static const RE2 kGlobal(R"((?m)(^\[global\].*\n?))", RE2::Latin1);
  RE2::GlobalReplace(&config, CertLine(), absl::StrCat(kReplacedMark, "\\1"));
  if (!config.empty() && !config.ends_with('\n')) config += '\n';
  if (!RE2::PartialMatch(config, kGlobal)) config += "[global]\n";
  re2::StringPiece heading;
  RE2::PartialMatch(config, kGlobal, &heading);
  const std::size_t end = heading.data() + heading.size() - config.data();
  // An indented key would otherwise be read as the continuation of this one.
  std::string indent;
  RE2::PartialMatch(config.substr(end), R"(^(?:[ \t\r]*(?:[#;].*)?\n)*([ \t]*))", &indent);
  return config.insert(end, absl::StrCat(kAddedMark, indent, "cert = ", bundle.string(), "\n"));
}

std::string PipConfigWithoutBundle(std::string config, const fs::path& bundle) {
  const RE2 added(
      absl::StrCat(kAddedMark, "[ \t]*cert = ", bundle.empty() ? ".*" : RE2::QuoteMeta(bundle.string()), "\n"),
      RE2::Latin1);
  if (!RE2::Replace(&config, added, "")) return config;
  config = absl::StrReplaceAll(config, {{kReplacedMark, ""}});
  return config == "[global]\n" ? "" : config;
}

absl::StatusOr<std::string> NetrcWithToken(std::string netrc, const std::string& host, const std::string& token) {
  const RE2 entry(absl::StrCat(R"((?im)^([^#\n]*?)\b(machine\s+)", RE2::QuoteMeta(host),
                               R"((?:\s+(?:login|user|account|password)\s+\S+)*)(?:[ \t\r]*\n|\s|\z))"),
                  RE2::Latin1);
  for (std::string earlier; RE2::PartialMatch(netrc, entry, nullptr, &earlier); RE2::Replace(&netrc, entry, "\\1")) {
    if (absl::StrContains(earlier, "wf_")) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "it has another password for ", host,
        ", and pip can use only one for each host; remove that entry, or ask for a public_url with another host name"));
  }
  // An entry after `default`, or within a macro, would be ignored.
  return NetrcLine(host, token) + netrc;
}

std::string NetrcWithoutToken(std::string netrc, const std::string& token) {
  if (!token.empty()) RE2::GlobalReplace(&netrc, RE2(NetrcLine(R"(\S+)", RE2::QuoteMeta(token)), RE2::Latin1), "");
  return netrc;
}

}  // namespace wheelfarm
