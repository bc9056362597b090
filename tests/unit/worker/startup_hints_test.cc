#include "worker/sandbox/startup_hints.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(StartAdviceTest, NamesTheSettingThatIsInTheWay) {
  const TempDirectory settings;
  const std::string message = "bwrap: setting up uid map: Permission denied";
  EXPECT_THAT(StartupHint(message, settings.path()), HasSubstr("RestrictNamespaces="));
  settings.Write("kernel/apparmor_restrict_unprivileged_userns", "1\n");
  EXPECT_THAT(StartupHint(message, settings.path()), HasSubstr("bwrap-userns-restrict"));
  settings.Write("kernel/unprivileged_userns_clone", "0\n");
  EXPECT_THAT(StartupHint(message, settings.path()), HasSubstr("kernel.unprivileged_userns_clone=1"));
}

}  // namespace
}  // namespace wheelfarm
