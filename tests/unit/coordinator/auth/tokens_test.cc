#include "coordinator/auth/tokens.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(TokensTest, AreMadeOncePrivatelyAndTakenAsBearerOrBasic) {
  const TempDirectory directory;
  directory.Write("admin.token", "secret\n");
  const std::unique_ptr<Database> database = Must(Database::Open(directory / "farm.db"));
  const std::unique_ptr<Tokens> tokens = Must(Tokens::Open(directory.path(), *database, /*is_private=*/false));
  EXPECT_EQ(fs::status(directory / "worker.token").permissions(), fs::perms::owner_read | fs::perms::owner_write);
  for (const char* header : {"bearer secret", "Basic dXNlcjpzZWNyZXQ=", "Basic c2VjcmV0Og=="})
    EXPECT_EQ(Must(tokens->Identify(header)).name, "admin") << header;
  EXPECT_EQ(Must(tokens->Identify("")).name, "");
  for (const char* header : {"Bearer", "Bearer ", "secret", "Bearer secre"})
    EXPECT_TRUE(absl::IsUnauthenticated(tokens->Identify(header).status())) << header;
}

}  // namespace
}  // namespace wheelfarm
