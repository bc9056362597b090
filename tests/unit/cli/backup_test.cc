#include "cli/admin/backup.h"

#include <absl/algorithm/container.h>

#include <map>

#include "common/base/status.h"
#include "common/state/state_directory.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

// Returns the header of a farm's database, whose id is four times `id`, followed by `contents`.
std::string FakeDatabase(char id, const std::string& contents = "") {
  std::string header = "SQLite format 3";
  header.resize(60, '\0');
  return header + std::string(8, '\1') + std::string(4, id) + contents;
}

std::string FakeBlobPath(const std::string& contents) {
  const std::string sha256 = Sha256Hex(contents);
  return "blobs/" + sha256.substr(0, 2) + "/" + sha256;
}

class BackupTest : public testing::Test {
 protected:
  using Files = std::vector<std::pair<std::string, std::string>>;

  // Backs up a farm that has these paths and contents. Like a coordinator, it skips the files that the request lists.
  absl::StatusOr<v1::BackupSummary> BackUp(const Files& files) const {
    return WriteBackup(backup, [&](const v1::BackupRequest& request, BackupPieceVisitor visit) {
      for (const auto& [path, contents] : files) {
        v1::BackupPiece start;
        start.set_path(path);
        start.set_unchanged(absl::c_linear_search(request.paths(), path));
        RETURN_IF_ERROR(visit(start));
        v1::BackupPiece data;
        data.set_data(contents);
        if (!start.unchanged()) RETURN_IF_ERROR(visit(data));
      }
      return absl::OkStatus();
    });
  }

  std::map<fs::path, std::string> Snapshot() const {
    std::map<fs::path, std::string> files;
    for (const fs::path& path : Must(ListTree(backup))) {
      if (fs::is_regular_file(path)) files[path] = Must(ReadFile(path));
    }
    return files;
  }

  const TempDirectory directory;
  const fs::path backup = directory / "backup";
  const fs::path state = directory / "state";
  const CancellationToken stop{};
  const Files::value_type one = {FakeBlobPath("one"), "one"};
  const Files::value_type two = {FakeBlobPath("two"), "two"};
  const Files::value_type database = {kDatabaseName, FakeDatabase('a')};
};

TEST_F(BackupTest, RestoresEveryFileIntoANewState) {
  const Files files = {one, {"logs/abc.log", "log"}, database};
  EXPECT_EQ(Must(BackUp(files)).files(), 3);
  EXPECT_FALSE(Must(RestoreBackup(backup, state, stop)).had_database);
  for (const auto& [path, contents] : files) EXPECT_EQ(Must(ReadFile(state / path)), contents);
}

TEST_F(BackupTest, CopiesOnlyWhatChangedAndDropsWhatTheFarmRemoved) {
  Must(BackUp({one, two, database}));
  EXPECT_EQ(Must(BackUp({one, database})).copied_bytes(), database.second.size());
  EXPECT_TRUE(PathExists(backup / one.first));
  EXPECT_FALSE(PathExists(backup / two.first));
}

TEST_F(BackupTest, ReportsADamagedBlobAsLost) {
  EXPECT_THAT(Must(BackUp({{one.first, "damaged"}, database})).lost(), ElementsAre(one.first));
  EXPECT_FALSE(PathExists(backup / one.first));
}

TEST_F(BackupTest, LeavesTheEarlierBackupValidWhenTheReplyBreaksOff) {
  Must(BackUp({one, {"logs/abc.log", "old"}, database}));
  EXPECT_TRUE(absl::IsDataLoss(BackUp({{"logs/abc.log", "new"}, two}).status()));
  EXPECT_TRUE(Must(RestoreBackup(backup, state, stop)).summary.lost().empty());
  EXPECT_EQ(Must(ReadFile(state / "logs/abc.log")), "old");
}

TEST_F(BackupTest, NeverMixesTwoFarms) {
  Must(BackUp({one, database}));
  const std::map<fs::path, std::string> before = Snapshot();
  EXPECT_TRUE(absl::IsFailedPrecondition(BackUp({one, two, {kDatabaseName, FakeDatabase('b')}}).status()));
  EXPECT_EQ(Snapshot(), before);
  directory.Write("state/farm.db", FakeDatabase('b'));
  EXPECT_THAT(RestoreBackup(backup, state, stop).status().ToString(), HasSubstr("another farm's"));
}

TEST_F(BackupTest, RepairsOnlyTheBlobsOfAStateThatHasItsDatabase) {
  Must(BackUp({one, two, database}));
  directory.Write("state/farm.db", FakeDatabase('a', "newer"));
  directory.Write("state/" + one.first, "damaged");
  directory.Write("state/" + two.first, "two");
  EXPECT_EQ(Must(RestoreBackup(backup, state, stop)).summary.files(), 1);
  EXPECT_EQ(Must(ReadFile(state / one.first)), "one");
  EXPECT_EQ(Must(ReadFile(state / kDatabaseName)), FakeDatabase('a', "newer"));
}

TEST_F(BackupTest, WritesNoFileOutsideTheLayout) {
  EXPECT_THAT(BackUp({{"../outside", "x"}, database}).status().ToString(), HasSubstr("unknown file"));
  EXPECT_FALSE(PathExists(directory / "outside"));
}

TEST_F(BackupTest, RefusesADirectoryThatHoldsSomethingElse) {
  directory.Write("backup/thesis.tex", "");
  EXPECT_TRUE(absl::IsInvalidArgument(BackUp({database}).status()));
  EXPECT_THAT(RestoreBackup(backup, state, stop).status().ToString(), HasSubstr("holds no finished backup"));
}

TEST_F(BackupTest, WritesNothingWithoutItsLock) {
  Must(BackUp({one, database}));
  const std::map<fs::path, std::string> before = Snapshot();
  {
    const Fd other_backup = Must(TryLockFile(backup / "backup.lock", LockKind::kExclusive));
    EXPECT_THAT(BackUp({two, database}).status().ToString(), HasSubstr("another backup is writing"));
    EXPECT_EQ(Snapshot(), before);
  }
  // Not even root can open a directory for writing.
  fs::remove(backup / "backup.lock");
  fs::create_directory(backup / "backup.lock");
  const absl::Status refused = BackUp({two, database}).status();
  EXPECT_TRUE(absl::IsInvalidArgument(refused));
  EXPECT_THAT(refused.ToString(), HasSubstr("backup.lock"));
  EXPECT_TRUE(PathExists(backup / one.first));
  EXPECT_FALSE(PathExists(backup / two.first));
}

TEST(DatabaseHeaderTest, TellsAFarmsDatabaseFromABackupsAndFromOtherFiles) {
  const TempDirectory directory;
  const auto read = [&](const std::string& bytes) { return DatabaseHeader::Read(directory.Write("file", bytes)); };
  std::string bytes = FakeDatabase('a');
  EXPECT_EQ(read(bytes).farm_id, "61616161");
  EXPECT_FALSE(read(bytes).is_from_backup);
  EXPECT_EQ(read(bytes.substr(0, 71)).application_id, "");
  bytes[18] = 1;  // The database has a rollback journal.
  EXPECT_TRUE(read(bytes).is_from_backup);
  bytes.replace(60, 4, 4, '\0');  // The database has no schema version.
  EXPECT_EQ(read(bytes).farm_id, "");
  EXPECT_EQ(read(bytes).application_id, "61616161");
}

}  // namespace
}  // namespace wheelfarm
