#include "cli/login/pip_settings.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(PipSettingsTest, OnlyTheValuesOfCertChange) {
  for (const auto& [before, after] : std::map<std::string, std::string>{
           {"", "[global]\ncert = /b\n"},
           {"[global]\r\ncert: /a \r\n", "[global]\r\ncert: /b \r\n"},
           {" [global]\n  timeout = 1\n", " [global]\n  cert = /b\n  timeout = 1\n"},
           {"[global]\ncert =\n  /a\nclient-cert = /c\n", "[global]\ncert =\n  /b\nclient-cert = /c\n"},
           {"[global]\n# cert = /old\n[install]\ncert=/a\n",
            "[global]\ncert = /b\n# cert = /old\n[install]\ncert=/b\n"}}) {
    const std::string keyed = WithGlobalCertKey(before);
    const std::vector<std::string> earlier = PipCertSettings(keyed);
    EXPECT_EQ(WithPipCertSettings(keyed, std::vector<std::string>(earlier.size(), "/b")), after);
    EXPECT_EQ(WithPipCertSettings(after, earlier), before);
  }
}

TEST(PipSettingsTest, ATokenReplacesOnlyAnEarlierTokenOfItsHost) {
  const std::string line = "machine head login wheelfarm password wf_new\n";
  const std::string others = "# machine head password x\nmachine head2 login a password b#\nmachine ahead password c\n";
  const std::string by_hand = "machine HEAD\r\n login token\r\n password wf_old\r\n";
  EXPECT_EQ(Must(NetrcWithToken(others, "head", "wf_new")), line + others);
  EXPECT_EQ(Must(NetrcWithToken(others + by_hand, "head", "wf_new")), line + others);
  EXPECT_THAT(NetrcWithToken(others, "head2", "wf_new").status().ToString(), HasSubstr("another password"));
  EXPECT_EQ(NetrcWithoutToken(line + others, "wf_new"), others);
  EXPECT_EQ(NetrcWithoutToken(by_hand + others, "wf_old"), others);
  EXPECT_EQ(NetrcWithoutToken(line, "wf_"), line);
}

}  // namespace
}  // namespace wheelfarm
