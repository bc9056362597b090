#include "coordinator/storage/log_store.h"

#include <absl/strings/str_cat.h>

#include "coordinator/db/file_records.h"
#include "coordinator/scheduler/policy/transitions.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

class LogStoreTest : public testing::Test {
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

  void EndAttempt() const {
    auto job = Proto<v1::Job>("spec_id: 's' create_time { seconds: 1 }");
    Must(database->Write([&](Sqlite& sqlite) {
      job.set_id(Must(InsertJob(sqlite, job)));
      return UpdateJob(sqlite,
                       WithJobCancelled(WithAttemptStarted(job, "attempt", {}, "w", absl::Now()).job, absl::Now()));
    }));
  }

  const TempDirectory directory;
  const std::unique_ptr<Database> database = Must(Database::Open(directory / "farm.db"));
  const BlobStore blobs = Must(BlobStore::Open(directory / "blobs"));
  LogStore logs{directory.path(), *database, blobs};
};

TEST_F(LogStoreTest, AppendNeverRepeatsBytesOrLeavesAGap) {
  EXPECT_EQ(Must(Append(0, "abc")), 3);
  EXPECT_EQ(Must(Append(0, "abc")), 3);
  EXPECT_EQ(Must(Append(1, "bcde")), 5);
  EXPECT_EQ(Must(Append(6, "g")), 5);
  EXPECT_FALSE(logs.Append("attempt", 5, "f", [] { return absl::AbortedError("superseded"); }).ok());
  EXPECT_EQ(Must(Log()), "abcde");
}

TEST_F(LogStoreTest, AnEndedLogIsCompressedAndReadsTheSame) {
  std::string text;
  for (int line = 0; line < 30000; ++line)
    absl::StrAppend(&text, "[", line, " / 30000] Compiling ", RandomHex(12), " and so on\n");
  Must(Append(0, text));
  EndAttempt();
  Must(logs.ArchiveEnded());

  EXPECT_FALSE(PathExists(directory / "attempt.log"));
  EXPECT_TRUE(Must(Log()) == text);
  EXPECT_TRUE(Must(Log(700000)) == text.substr(700000));
  const fs::path archive = Must(blobs.Find(Must(ReadLogDigest(*database, "attempt"))));
  EXPECT_LT(fs::file_size(archive), text.size() / 2);
  fs::resize_file(archive, fs::file_size(archive) - 1);
  EXPECT_TRUE(absl::IsDataLoss(Log().status()));
}

}  // namespace
}  // namespace wheelfarm
