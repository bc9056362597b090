#include "cli/login/login_files.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <set>

#include "cli/login/pip_settings.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/certificates.h"

namespace wheelfarm {
namespace {

// The new contents of some files, in the order of writing. An empty file is removed.
using FileChanges = std::vector<std::pair<fs::path, std::string>>;

absl::StatusOr<std::string> ReadIfPresent(const fs::path& path) {
  return PathExists(path) ? ReadFile(path) : std::string();
}

// These mark the lines of config.toml that a login has added, and those that it has set aside.
constexpr const char* kAddedMark = "  # from wheelfarm login";
constexpr const char* kSetAsideMark = "# before wheelfarm login: ";

std::string TomlLine(const char* key, const std::string& value) {
  return absl::StrCat(key, " = \"", absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"", kAddedMark,
                      "\n");
}

std::string ConfigBeforeLogin(const std::string& bytes) {
  static const RE2 kAdded(absl::StrCat("(?m)^.*", kAddedMark, R"(\s*?(\n|\z))"));
  std::string text = DecodeTextFile(bytes);
  return RE2::GlobalReplace(&text, kAdded, "") > 0 ? absl::StrReplaceAll(text, {{kSetAsideMark, ""}}) : bytes;
}

// The user's own token is kept, since it cannot be shown again.
std::string ConfigWithLogin(const std::string& bytes, const StoredLogin& login, const UserFiles& files) {
  static const RE2 kFarmKey(R"((?m)^[ \t]*["']?(coordinator|token|token_file|ca_file)["']?[ \t]*=)");
  std::string text = DecodeTextFile(ConfigBeforeLogin(bytes));
  RE2::GlobalReplace(&text, kFarmKey, absl::StrCat(kSetAsideMark, "\\0"));
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  text += TomlLine("coordinator", login.coordinator.ToString());
  if (!login.token.empty()) text += TomlLine("token_file", files.token.filename());
  if (login.has_tls) text += TomlLine("ca_file", login.ca_pem.empty() ? SystemCaFile() : files.ca.filename());
  return text;
}

fs::path ExpandHome(const std::string& path) {
  return path.starts_with("~/") ? fs::path(GetEnv("HOME")) / path.substr(2) : fs::path(path);
}

// A file that has gone meanwhile is not named again, since pip would then fail for every index.
absl::StatusOr<std::string> PipConfigBeforeLogin(const UserFiles& files) {
  ASSIGN_OR_RETURN(const std::string config, ReadIfPresent(files.pip_config));
  const std::vector<std::string> earlier = absl::StrSplit(ReadFile(files.earlier_pip_certs).value_or(""), '\n');
  std::vector<std::string> values = PipCertSettings(config);
  std::size_t next = 0;
  for (std::string& value : values) {
    if (value != files.ca_bundle) continue;
    value = next < earlier.size() && PathExists(ExpandHome(earlier[next])) ? earlier[next] : "";
    ++next;
  }
  return next == 0 ? config : WithPipCertSettings(config, values);
}

// A bundle replaces the CAs that pip and uv would trust, so it has every one of those too.
absl::StatusOr<std::string> MakeCaBundle(const std::string& ca_pem, const std::vector<std::string>& pip_certs,
                                         const UserFiles& files) {
  std::set<std::string> sources(pip_certs.begin(), pip_certs.end());
  sources.insert(SystemCaFile());
  for (const char* variable : {"PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"})
    sources.insert(GetEnv(variable));
  for (const std::string& other : std::vector<std::string>{"/etc/pip.conf", "/etc/xdg/pip/pip.conf", "~/.pip/pip.conf",
                                                           GetEnv("PIP_CONFIG_FILE")}) {
    for (const std::string& value : PipCertSettings(ReadFile(ExpandHome(other)).value_or(""))) sources.insert(value);
  }
  sources.erase(files.ca_bundle);
  std::set<std::string> certificates;
  for (const std::string& source : sources) {
    for (const Certificate& certificate : ParseCertificates(ReadFile(ExpandHome(source)).value_or("")))
      certificates.insert(AsPem(certificate));
  }
  if (certificates.empty()) {
    return absl::InvalidArgumentError(
        "this machine trusts no CA, so pip would lose its usual index; install ca-certificates, or set SSL_CERT_FILE");
  }
  return ca_pem + absl::StrJoin(certificates, "");
}

// Makes pip trust `ca_pem` in place of an earlier login's CA. At no moment does its config name a missing file.
absl::StatusOr<FileChanges> ChangesForPip(const std::string& ca_pem, const UserFiles& files) {
  ASSIGN_OR_RETURN(std::string config, PipConfigBeforeLogin(files));
  if (ca_pem.empty())
    return FileChanges{{files.pip_config, config}, {files.ca_bundle, ""}, {files.earlier_pip_certs, ""}};
  config = WithGlobalCertKey(config);
  const std::vector<std::string> earlier = PipCertSettings(config);
  ASSIGN_OR_RETURN(const std::string bundle, MakeCaBundle(ca_pem, earlier, files));
  return FileChanges{
      {files.earlier_pip_certs, absl::StrJoin(earlier, "\n")},
      {files.ca_bundle, bundle},
      {files.pip_config, WithPipCertSettings(config, std::vector(earlier.size(), files.ca_bundle.string()))}};
}

// People keep these files as links into a repository, and the links must stay.
absl::StatusOr<std::vector<fs::path>> Apply(const FileChanges& changes) {
  std::vector<fs::path> changed;
  for (const auto& [path, text] : changes) {
    if (ReadFile(path).value_or("") == text) continue;
    std::error_code error;
    const fs::path real = fs::weakly_canonical(path, error);
    RETURN_IF_ERROR(MakeDirectories(real.parent_path()));
    const bool removes = text.empty() && !fs::is_symlink(path, error);
    RETURN_IF_ERROR(removes ? RemoveTree(real) : WriteFileAtomically(real, text, 0600));
    changed.push_back(path);
  }
  return changed;
}

// Returns the token that an earlier login stored, or an empty string.
std::string EarlierToken(const UserFiles& files) { return LastLine(ReadFile(files.token).value_or("")); }

}  // namespace

absl::StatusOr<std::vector<fs::path>> SaveLogin(const StoredLogin& login, const UserFiles& files) {
  ASSIGN_OR_RETURN(const std::string config, ReadIfPresent(files.config));
  ASSIGN_OR_RETURN(std::string netrc, ReadIfPresent(files.netrc));
  netrc = NetrcWithoutToken(netrc, EarlierToken(files));
  if (!login.pip_host.empty()) {
    const absl::StatusOr<std::string> added = NetrcWithToken(netrc, login.pip_host, login.token);
    RETURN_IF_ERROR(WithContext(added.status(), files.netrc.string()));
    netrc = *added;
  }
  ASSIGN_OR_RETURN(FileChanges changes, ChangesForPip(login.ca_pem, files));
  changes.insert(changes.end(), {{files.netrc, netrc},
                                 {files.token, login.token.empty() ? "" : login.token + "\n"},
                                 {files.ca, login.ca_pem},
                                 {files.config, ConfigWithLogin(config, login, files)}});
  return Apply(changes);
}

absl::StatusOr<std::vector<fs::path>> RemoveLogin(const UserFiles& files) {
  ASSIGN_OR_RETURN(const std::string config, ReadIfPresent(files.config));
  ASSIGN_OR_RETURN(const std::string netrc, ReadIfPresent(files.netrc));
  ASSIGN_OR_RETURN(FileChanges changes, ChangesForPip("", files));
  const std::string restored = ConfigBeforeLogin(config);
  // A file that WHEELFARM_CONFIG names must still exist.
  changes.insert(changes.end(), {{files.config, restored.empty() && !config.empty() ? "\n" : restored},
                                 {files.netrc, NetrcWithoutToken(netrc, EarlierToken(files))},
                                 {files.token, ""},
                                 {files.ca, ""}});
  return Apply(changes);
}

}  // namespace wheelfarm
