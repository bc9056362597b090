#include "cli/login/pip_settings.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(PipSettingsTest, ABundleIsAddedOnceAndRemovedWithoutATrace) {
  for (const std::string before : {"", "[global]\ncert: /a\n", "[install]\ncert=/a\n[global]\n\n  timeout = 1\n"}) {
    const std::string after = PipConfigWithBundle(before, "/b");
    EXPECT_EQ(PipCertSetting(after), "/b") << after;
    EXPECT_EQ(PipConfigWithoutBundle(after, "/another"), after);
    EXPECT_EQ(PipConfigWithoutBundle(after, "/b"), before);
  }
}

TEST(PipSettingsTest, ATokenReplacesOnlyAnEarlierTokenOfItsHost) {
  const std::string line = "machine head login wheelfarm password wf_new\n";
  const std::string others = "# machine head password x\nmachine head2 login a password b\nmachine ahead password c\n";
  EXPECT_EQ(Must(NetrcWithToken(others, "head", "wf_new")), line + others);
  EXPECT_EQ(Must(NetrcWithToken("machine HEAD\r\n login token\r\n password wf_old\r\n" + others, "head", "wf_new")),
            line + others);
  EXPECT_THAT(NetrcWithToken(others, "head2", "wf_new").status().ToString(), HasSubstr("another password"));
  EXPECT_EQ(NetrcWithoutToken(line + others, "wf_new"), others);
}

}  // namespace
}  // namespace wheelfarm
