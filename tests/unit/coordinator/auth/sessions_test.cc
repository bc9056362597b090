#include "coordinator/auth/sessions.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(SessionsTest, OneEndsWithTimeOrWhenItsNameHasTooManyLaterOnes) {
  Sessions sessions;
  const absl::Time now = absl::UnixEpoch();
  const std::string ann = sessions.Start("ann", "a", now).cookie;
  const std::string bob = sessions.Start("bob", "b", now).cookie;
  for (int count = 0; count < 50; ++count) sessions.Start("bob", "b", now);
  EXPECT_FALSE(sessions.Find(bob, now).has_value());
  EXPECT_EQ(sessions.Find(ann, now)->token_sha256, "a");
  EXPECT_FALSE(sessions.Find(ann, now + Sessions::kLength).has_value());
}

}  // namespace
}  // namespace wheelfarm
