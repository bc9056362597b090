#include "cli/login/login_files.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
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

std::string TomlLine(const char* key, const std::string& value) {
  return absl::StrCat(key, " = \"", absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"\n");
}

absl::StatusOr<std::string> ConfigWithoutFarm(const fs::path& path) {
  static const RE2 kFarmKey(R"((?m)^[ \t]*["']?(coordinator|token|token_file|ca_file)["']?[ \t]*=.*\n?)");
  ASSIGN_OR_RETURN(const std::string bytes, ReadIfPresent(path));
  std::string text = DecodeTextFile(bytes);
  RE2::GlobalReplace(&text, kFarmKey, "");
  return text.empty() || text.ends_with('\n') ? text : text + "\n";
}

// A bundle replaces the CAs that pip and uv would trust, so it has every one of those too.
absl::StatusOr<std::string> MakeCaBundle(const std::string& ca_pem, const std::string& pip_config,
                                         const UserFiles& files) {
  const fs::path home = GetEnv("HOME");
  std::set<fs::path> sources = {SystemCaFile(), PipCertSetting(pip_config)};
  for (const char* variable : {"PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"})
    sources.insert(GetEnv(variable));
  for (const fs::path& other : {fs::path("/etc/pip.conf"), fs::path("/etc/xdg/pip/pip.conf"), home / ".pip/pip.conf"})
    sources.insert(PipCertSetting(ReadFile(other).value_or("")));
  sources.erase(files.ca_bundle);
  std::set<std::string> certificates;
  for (const fs::path& source : sources) {
    const fs::path path = source.string().starts_with("~/") ? home / source.string().substr(2) : source;
    for (const Certificate& certificate : ParseCertificates(ReadFile(path).value_or("")))
      certificates.insert(AsPem(certificate));
  }
  if (certificates.empty()) {
    return absl::InvalidArgumentError(
        "this machine trusts no CA, so pip would lose its usual index; install ca-certificates, or set SSL_CERT_FILE");
  }
  std::string bundle = ca_pem;
  for (const std::string& certificate : certificates) bundle += certificate;
  return bundle;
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
  ASSIGN_OR_RETURN(std::string config, ConfigWithoutFarm(files.config));
  config += TomlLine("coordinator", login.coordinator.ToString());
  if (!login.token.empty()) config += TomlLine("token_file", files.token.filename());
  if (login.has_tls) config += TomlLine("ca_file", login.ca_pem.empty() ? SystemCaFile() : files.ca.filename());

  ASSIGN_OR_RETURN(std::string netrc, ReadIfPresent(files.netrc));
  netrc = NetrcWithoutToken(netrc, EarlierToken(files));
  if (!login.pip_host.empty()) {
    const absl::StatusOr<std::string> added = NetrcWithToken(netrc, login.pip_host, login.token);
    RETURN_IF_ERROR(WithContext(added.status(), files.netrc.string()));
    netrc = *added;
  }

  ASSIGN_OR_RETURN(std::string pip_config, ReadIfPresent(files.pip_config));
  std::string bundle;
  pip_config = PipConfigWithoutBundle(pip_config, login.ca_pem.empty() ? files.ca_bundle : fs::path());
  if (!login.ca_pem.empty()) {
    ASSIGN_OR_RETURN(bundle, MakeCaBundle(login.ca_pem, pip_config, files));
    pip_config = PipConfigWithBundle(pip_config, files.ca_bundle);
  }
  // pip stops working if its config names a bundle that is missing.
  FileChanges for_pip = {{files.ca_bundle, bundle}, {files.pip_config, pip_config}};
  if (bundle.empty()) std::swap(for_pip[0], for_pip[1]);
  return Apply({for_pip[0],
                for_pip[1],
                {files.netrc, netrc},
                {files.token, login.token.empty() ? "" : login.token + "\n"},
                {files.ca, login.ca_pem},
                {files.config, config}});
}

absl::StatusOr<std::vector<fs::path>> RemoveLogin(const UserFiles& files) {
  ASSIGN_OR_RETURN(const std::string config, ConfigWithoutFarm(files.config));
  ASSIGN_OR_RETURN(const std::string netrc, ReadIfPresent(files.netrc));
  ASSIGN_OR_RETURN(const std::string pip_config, ReadIfPresent(files.pip_config));
  // A file that WHEELFARM_CONFIG names must exist.
  return Apply({{files.config, config.empty() && PathExists(files.config) ? "\n" : config},
                {files.pip_config, PipConfigWithoutBundle(pip_config, files.ca_bundle)},
                {files.netrc, NetrcWithoutToken(netrc, EarlierToken(files))},
                {files.token, ""},
                {files.ca, ""},
                {files.ca_bundle, ""}});
}

}  // namespace wheelfarm
