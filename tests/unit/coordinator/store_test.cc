#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include <array>

#include "common/spec/tree_archive.h"
#include "coordinator/artifacts/wheel_repository.h"
#include "coordinator/auth/tokens.h"
#include "coordinator/db/schema.h"
#include "coordinator/scheduler/policy/transitions.h"
#include "coordinator/storage/log_store.h"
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

class StoreTest : public testing::Test {
 protected:
  absl::StatusOr<int64_t> Append(int64_t offset, absl::string_view bytes) {
    return logs.Append("attempt", offset, bytes, absl::OkStatus);
  }

  absl::StatusOr<std::string> Log(int64_t offset = 0) {
    std::string text;
    const absl::Status status = logs.Read("attempt", offset, [&](absl::string_view piece) {
      absl::StrAppend(&text, piece);
      return absl::OkStatus();
    });
    if (!status.ok()) return status;
    return text;
  }

  void EndTheAttempt() const {
    auto job = Proto<v1::Job>("spec_id: 's' create_time { seconds: 1 }");
    Must(database->Write([&](Sqlite& sqlite) {
      job.set_id(Must(InsertJob(sqlite, job)));
      return UpdateJob(sqlite,
                       WithJobCancelled(WithAttemptStarted(job, "attempt", {}, "w", absl::Now()).job, absl::Now()));
    }));
  }

  const TempDirectory directory;
  const std::unique_ptr<Database> database = Must(Database::Open(directory / "farm.db"));
  const BlobStore blobs = Must(BlobStore::Open(directory / "blobs", BlobStore::Durability::kSynced));
  LogStore logs{directory.path(), *database, blobs};
};

TEST_F(StoreTest, ABlobIsStoredWholeOrNotAtAll) {
  {
    BlobStore::Writer abandoned = Must(blobs.StartWriting(5));
    Must(abandoned.Write("12345"));
    EXPECT_TRUE(absl::IsInvalidArgument(abandoned.Write("6")));
    EXPECT_FALSE(blobs.Find(Sha256Hex("12345")).ok());
  }
  EXPECT_TRUE(fs::is_empty(directory / "blobs/incoming"));
  BlobStore::Writer writer = Must(blobs.StartWriting(5));
  Must(writer.Write("12345"));
  EXPECT_EQ(Must(ReadFile(Must(blobs.Find(Must(writer.Commit()).sha256())))), "12345");
  EXPECT_TRUE(absl::IsNotFound(blobs.Find("../farm.db").status()));
}

TEST_F(StoreTest, ALogGetsNoRepeatAndNoGap) {
  EXPECT_EQ(Must(Append(0, "abc")), 3);
  EXPECT_EQ(Must(Append(0, "abc")), 3);
  EXPECT_EQ(Must(Append(1, "bcde")), 5);
  EXPECT_EQ(Must(Append(6, "g")), 5);
  EXPECT_FALSE(logs.Append("attempt", 5, "f", [] { return absl::AbortedError("superseded"); }).ok());
  EXPECT_EQ(Must(Log()), "abcde");
}

TEST_F(StoreTest, AnEndedLogIsCompressedAndReadsTheSame) {
  std::string text;
  for (int line = 0; line < 30000; ++line)
    absl::StrAppend(&text, "[", line, " / 30000] Compiling ", RandomHex(12), " and so on\n");
  Must(Append(0, text));
  EndTheAttempt();
  Must(logs.ArchiveEnded());

  EXPECT_FALSE(PathExists(directory / "attempt.log"));
  EXPECT_TRUE(Must(Log()) == text);
  EXPECT_TRUE(Must(Log(700000)) == text.substr(700000));
  std::string sha256;
  Must(database->Query("SELECT log_sha256 FROM attempts", {}, [&](SqlRow& row) { sha256 = row.Text(); }));
  const fs::path archive = Must(blobs.Find(sha256));
  EXPECT_LT(fs::file_size(archive), text.size() / 2);
  fs::resize_file(archive, fs::file_size(archive) - 1);
  EXPECT_TRUE(absl::IsDataLoss(Log().status()));
}

TEST_F(StoreTest, ATreesDigestFollowsItsContentsAlone) {
  directory.Write("one/a", "same");
  fs::permissions(directory.Write("two/a", "same"), fs::perms::owner_read | fs::perms::owner_write);
  fs::last_write_time(directory / "two/a", fs::file_time_type());
  directory.Write("two/.tf_configure.bazelrc", "left by a build by hand");
  const std::string digest = Must(DigestTree(directory / "one"));
  EXPECT_EQ(Must(DigestTree(directory / "two")), digest);
  fs::permissions(directory / "two/a", fs::perms::owner_all);
  EXPECT_NE(Must(DigestTree(directory / "two")), digest);
  EXPECT_TRUE(absl::IsInvalidArgument(DigestTree(directory / "none").status()));
}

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

TEST(PipCommandTest, TrustsAPlainHttpHostThatPipWouldIgnore) {
  auto wheel =
      Proto<v1::Wheel>("spec { package: 'tensorflow' } version: '2.8.1+cpu' variant: 'cpu' has_dependencies: true");
  AddPipLinks("http://head:7071", wheel);
  EXPECT_EQ(wheel.pip_command(),
            "pip install --extra-index-url http://head:7071/variants/cpu/simple/ --trusted-host head:7071 "
            "tensorflow==2.8.1+cpu");
  AddPipLinks("https://head/farm", wheel);
  EXPECT_EQ(wheel.pip_command(),
            "pip install --extra-index-url https://head/farm/variants/cpu/simple/ tensorflow==2.8.1+cpu");
}

}  // namespace
}  // namespace wheelfarm
