#include "coordinator/db/schema.h"

#include <array>

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(MigrateTest, AppliesEachMigrationOnceAndAllOrNothing) {
  const TempDirectory directory;
  Sqlite sqlite = Must(Sqlite::Open(directory / "a.db"));
  const std::array migrations = {"CREATE TABLE t (n); INSERT INTO t VALUES (1)", "UPDATE t SET n = n + 1",
                                 "UPDATE t SET n = 0; broken"};
  Must(Migrate(sqlite, absl::MakeSpan(migrations).first(1)));
  EXPECT_THAT(Migrate(sqlite, migrations).ToString(), HasSubstr("format 3"));
  EXPECT_EQ(Must(sqlite.QueryInteger("SELECT n FROM t")), 2);
  EXPECT_EQ(Must(sqlite.QueryInteger("PRAGMA user_version")), 2);
  EXPECT_TRUE(absl::IsFailedPrecondition(Migrate(sqlite, absl::MakeSpan(migrations).first(1))));
}

}  // namespace
}  // namespace wheelfarm
