#include "coordinator/maintenance/database_identity.h"

#include <spdlog/spdlog.h>

#include "coordinator/db/labels.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

// A state directory with a closed database and one stored file.
class DatabaseIdentityTest : public testing::Test {
 protected:
  DatabaseIdentityTest() {
    spdlog::set_level(spdlog::level::warn);
    Must(OpenStateDatabase(state.path()));
    state.Write("blobs/ab/abcd", "a stored file");
  }

  bool OpensAsRestored() const {
    return Must(Must(OpenStateDatabase(state.path()))->Read(LastRestoreTime)) != absl::InfinitePast();
  }

  std::string Refusal() const {
    const absl::Status status = OpenStateDatabase(state.path()).status();
    EXPECT_TRUE(absl::IsDataLoss(status)) << status;
    return std::string(status.message());
  }

  const TempDirectory state;
  const fs::path path = state / "farm.db";
};

TEST_F(DatabaseIdentityTest, ABackupsDatabaseCountsAsRestoredAndARestartDoesNot) {
  EXPECT_FALSE(OpensAsRestored());
  Must(Must(OpenStateDatabase(state.path()))->CopyTo(state / "copy"));
  fs::rename(state / "copy", path);
  EXPECT_TRUE(OpensAsRestored());
}

TEST_F(DatabaseIdentityTest, ADatabaseThatLacksTheNewestWheelCountsAsRestored) {
  Must(WriteFile(state / "identity", Must(ReadFile(state / "identity")) + "unknown-wheel"));
  EXPECT_TRUE(OpensAsRestored());
}

TEST_F(DatabaseIdentityTest, RefusesAMissingEmptyOrForeignDatabase) {
  fs::remove(path);
  EXPECT_THAT(Refusal(), HasSubstr("its database is missing"));
  state.Write("farm.db", "");
  EXPECT_THAT(Refusal(), HasSubstr("empty or not a farm's"));
  Must(Database::Open(path));
  EXPECT_THAT(Refusal(), HasSubstr("another farm's"));
}

TEST_F(DatabaseIdentityTest, RefusesADamagedDatabaseAndLeavesItUnchanged) {
  std::string bytes = Must(ReadFile(path));
  bytes.replace(4096, 4096, 4096, '#');
  Must(WriteFile(path, bytes));
  EXPECT_THAT(Refusal(), HasSubstr("wheelfarm admin restore"));
  EXPECT_TRUE(Must(ReadFile(path)) == bytes);
}

}  // namespace
}  // namespace wheelfarm
