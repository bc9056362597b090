#include "cli/client/user_settings.h"

#include "common/base/config_file.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/net/certificates.h"
#include "common/net/credentials.h"

namespace wheelfarm {
namespace {

struct UserConfig {
  fs::path path;
  std::string coordinator;
  std::string token;
  fs::path token_file;
  fs::path ca_file;
  fs::path home;
};

std::string FirstNonEmpty(std::initializer_list<std::string> choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

fs::path UserDirectory(const char* variable, const char* default_in_home) {
  return fs::path(FirstNonEmpty({GetEnv(variable), fs::path(GetEnv("HOME")) / default_in_home}));
}

absl::StatusOr<UserConfig> ReadUserConfig() {
  UserConfig config{.path = UserFiles::Locate().config};
  if (GetEnv("WHEELFARM_CONFIG").empty() && !PathExists(config.path)) return config;
  ASSIGN_OR_RETURN(const ConfigFile file, ConfigFile::Load(config.path));
  config.coordinator = file.Text("coordinator");
  if (!config.coordinator.empty() && !HostPort::Parse(config.coordinator).ok())
    file.Reject("coordinator", "must be \"HOST:PORT\"");
  config.token = file.Text("token");
  config.token_file = file.Path("token_file");
  if (!config.token.empty() && !config.token_file.empty())
    file.Reject("token", "and token_file are both given; keep one");
  config.ca_file = file.Path("ca_file");
  config.home = file.Path("home");
  RETURN_IF_ERROR(file.Finish());
  return config;
}

absl::StatusOr<std::string> LoadToken(const UserConfig& config) {
  if (const std::string token = GetEnv("WHEELFARM_TOKEN"); !token.empty()) return CleanToken(token, "WHEELFARM_TOKEN");
  if (!config.token.empty()) return CleanToken(config.token, "`token` in " + config.path.string());
  if (!config.token_file.empty()) return ReadTokenFile(config.token_file);
  return "";
}

}  // namespace

UserFiles UserFiles::Locate() {
  const fs::path configs = UserDirectory("XDG_CONFIG_HOME", ".config");
  const fs::path config = fs::absolute(FirstNonEmpty({GetEnv("WHEELFARM_CONFIG"), configs / "wheelfarm/config.toml"}));
  // Two config files in one directory may be for two farms.
  const std::string stem =
      config.parent_path() / (config.filename() == "config.toml" ? "" : config.stem().string() + "-");
  return {.config = config,
          .token = stem + "login.token",
          .ca = stem + "login-ca.pem",
          .ca_bundle = stem + "ca-bundle.pem",
          .earlier_pip_certs = stem + "earlier-pip-certs",
          .pip_config = configs / "pip/pip.conf",
          .netrc = UserDirectory("NETRC", ".netrc")};
}

absl::StatusOr<UserSettings> UserSettings::Load(const std::string& coordinator_flag) {
  ASSIGN_OR_RETURN(const UserConfig config, ReadUserConfig());
  UserSettings settings;
  settings.home = fs::absolute(FirstNonEmpty(
      {GetEnv("WHEELFARM_HOME"), config.home, UserDirectory("XDG_STATE_HOME", ".local/state") / "wheelfarm"}));
  const std::string coordinator =
      FirstNonEmpty({coordinator_flag, GetEnv("WHEELFARM_COORDINATOR"), config.coordinator});
  if (coordinator.empty()) return settings;
  Endpoint& endpoint = settings.coordinator.emplace();
  ASSIGN_OR_RETURN(endpoint.address, HostPort::Parse(coordinator));
  ASSIGN_OR_RETURN(endpoint.token, LoadToken(config));
  const std::string ca_file = FirstNonEmpty({GetEnv("WHEELFARM_CA"), config.ca_file});
  ASSIGN_OR_RETURN(endpoint.ca_pem, ca_file.empty() ? std::string() : ReadCertificates(ca_file));
  if (const UserFiles files = UserFiles::Locate(); ca_file == files.ca && PathExists(files.ca_bundle))
    settings.ca_bundle = files.ca_bundle;
  return settings;
}

}  // namespace wheelfarm
