#include "cli/client/user_settings.h"

#include <cstdlib>
#include <map>

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

// Gives each test an empty home directory and none of the command's variables, and restores the environment afterwards.
// NOLINTBEGIN(concurrency-mt-unsafe): these tests start no threads.
class UserSettingsTest : public testing::Test {
 protected:
  UserSettingsTest() {
    for (const char* name : {"HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "WHEELFARM_CONFIG", "WHEELFARM_HOME",
                             "WHEELFARM_COORDINATOR", "WHEELFARM_TOKEN", "WHEELFARM_CA"}) {
      const char* value = std::getenv(name);
      saved[name] = value == nullptr ? std::nullopt : std::optional<std::string>(value);
      unsetenv(name);
    }
    SetVariable("HOME", home.path());
  }

  ~UserSettingsTest() override {
    for (const auto& [name, value] : saved) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  static void SetVariable(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }
  void WriteConfig(const std::string& text) const { home.Write(".config/wheelfarm/config.toml", text); }

  const TempDirectory home;
  std::map<std::string, std::optional<std::string>> saved;
};
// NOLINTEND(concurrency-mt-unsafe)

Endpoint LoadedEndpoint(const std::string& flag = "") {
  return Must(UserSettings::Load(flag)).coordinator.value_or(Endpoint());
}

TEST_F(UserSettingsTest, DefaultsToAPrivateFarmInTheStateDirectory) {
  const UserSettings settings = Must(UserSettings::Load(""));
  EXPECT_FALSE(settings.coordinator.has_value());
  EXPECT_EQ(settings.home, home / ".local/state/wheelfarm");
}

TEST_F(UserSettingsTest, PrefersTheFlagToTheEnvironmentAndTheEnvironmentToTheFile) {
  WriteConfig("coordinator = 'file:1'\ntoken = 'wf_file'");
  EXPECT_EQ(LoadedEndpoint().address.ToString(), "file:1");
  EXPECT_EQ(LoadedEndpoint().token, "wf_file");
  SetVariable("WHEELFARM_COORDINATOR", "variable:2");
  SetVariable("WHEELFARM_TOKEN", "wf_variable");
  EXPECT_EQ(LoadedEndpoint().address.ToString(), "variable:2");
  EXPECT_EQ(LoadedEndpoint().token, "wf_variable");
  EXPECT_EQ(LoadedEndpoint("flag:3").address.ToString(), "flag:3");
}

TEST_F(UserSettingsTest, ReadsFilesAsWindowsSavesThem) {
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string("wf_abc\r\n")) utf16 += {c, '\0'};
  home.Write("token", utf16);
  WriteConfig(
      "\xef\xbb\xbf"
      "coordinator = \"head:7070\"\r\ntoken_file = \"~/token\"\r\n");
  EXPECT_EQ(LoadedEndpoint().address.ToString(), "head:7070");
  EXPECT_EQ(LoadedEndpoint().token, "wf_abc");
}

TEST_F(UserSettingsTest, ExplainsAMistakeInTheConfigFile) {
  for (const auto& [text, message] : {std::pair{"coordinator = 'http://head'", "HOST:PORT"},
                                      {"token = 'a'\ntoken_file = 'b'", "both given"},
                                      {"tokn = 'a'", "unknown key 'tokn'"}}) {
    WriteConfig(text);
    EXPECT_THAT(UserSettings::Load("").status().ToString(), HasSubstr(message));
  }
}

TEST_F(UserSettingsTest, RequiresAConfigFileThatIsNamedToExist) {
  SetVariable("WHEELFARM_CONFIG", home / "missing.toml");
  EXPECT_TRUE(absl::IsInvalidArgument(UserSettings::Load("").status()));
}

}  // namespace
}  // namespace wheelfarm
