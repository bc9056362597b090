#include "coordinator/auth/sessions.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

class SessionsTest : public testing::Test {
 protected:
  const TempDirectory directory;
  const std::unique_ptr<Database> database = Must(Database::Open(directory / "farm.db"));
  const std::unique_ptr<Sessions> sessions = Must(Sessions::Open(*database));
  const absl::Time now = absl::UnixEpoch();
};

TEST_F(SessionsTest, OneEndsWithTimeOrWhenItsNameHasTooManyLaterOnes) {
  const std::string ann = sessions->Start("ann", "a", now).cookie;
  const std::string bob = sessions->Start("bob", "b", now).cookie;
  for (int count = 1; count <= 50; ++count) sessions->Start("bob", "b", now + absl::Seconds(count));
  EXPECT_FALSE(sessions->Find(bob, now).has_value());
  EXPECT_EQ(sessions->Find(ann, now)->token_sha256, "a");
  EXPECT_FALSE(sessions->Find(ann, now + Sessions::kLength).has_value());
  EXPECT_EQ(Must(ReadSessions(*database)).size(), 51);
}

TEST_F(SessionsTest, ARestartEndsNoneAndRevivesNone) {
  const Session ann = sessions->Start("ann", "a", now);
  const Session bob = sessions->Start("bob", "b", now);
  Must(sessions->End(bob.cookie));

  const std::unique_ptr<Sessions> restarted = Must(Sessions::Open(*database));

  EXPECT_EQ(restarted->Find(ann.cookie, now)->form_secret, ann.form_secret);
  EXPECT_FALSE(restarted->Find(bob.cookie, now).has_value());
  EXPECT_FALSE(Must(ReadSessions(*database)).contains(ann.cookie));
}

}  // namespace
}  // namespace wheelfarm
