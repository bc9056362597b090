#include "worker/sandbox/startup_hints.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(StartAdviceTest, NamesTheSettingThatIsInTheWay) {
  const TempDirectory settings;
  const std::string message = "bwrap: setting up uid map: Permission denied";
  EXPECT_THAT(StartupHint(message, settings.path()), HasSubstr("RestrictNamespaces="));
  settings.Write("kernel/apparmor_restrict_unprivileged_userns", "1\n");
  EXPECT_THAT(StartupHint(message, settings.path()), HasSubstr("/share/wheelfarm/apparmor/allow_worker.sh "));
  settings.Write("kernel/unprivileged_userns_clone", "0\n");
  EXPECT_THAT(StartupHint(message, settings.path()), HasSubstr("kernel.unprivileged_userns_clone=1"));
}

TEST(StartAdviceTest, NamesTheKindOfNamespaceThatIsSwitchedOff) {
  const TempDirectory settings;
  const std::string message =
      "bwrap: Creating new namespace failed: nesting depth or max_*_namespaces exceeded (ENOSPC)";
  settings.Write("user/max_user_namespaces", "15000\n");
  EXPECT_THAT(StartupHint(message, settings.path()), HasSubstr("used up"));
  settings.Write("user/max_net_namespaces", "0\n");
  EXPECT_THAT(StartupHint(message, settings.path()), HasSubstr("'sysctl user.max_net_namespaces=15000'"));
}

}  // namespace
}  // namespace wheelfarm
