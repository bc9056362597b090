#include "coordinator/cache/entry_store.h"

#include "coordinator/cache/upload.h"
#include "tests/unit/coordinator/cache/blobs.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

// The cache's size limit is far beyond its disk, which is so small that the cache leaves only the minimum free.
class EntryStoreLowDiskTest : public testing::Test {
 protected:
  static constexpr int64_t kMinFreeBytes = 32 * kMegabyte;

  int64_t FreeBytes() const { return capacity - other_bytes - DiskUsage(directory.path()); }

  static EntryKey Key(const std::string& bytes) {
    Sha256 hash;
    hash.Add(bytes);
    return EntryKey::OfFile(hash.FinishRaw());
  }

  absl::Status Put(int number) {
    CacheUpload upload(store, Key(Blob(number)), 0, kTenth, kTenth);
    const absl::Status written = upload.Write(Blob(number));
    return written.ok() ? upload.Finish() : written;
  }

  bool Has(int number) { return store.Read(Key(Blob(number)), IoMode::kBlocking).ok(); }

  const TempDirectory directory;
  int64_t capacity = kMinFreeBytes + 9 * kMegabyte;
  int64_t other_bytes = 0;
  CacheGrants grants;
  EntryStore store{directory.path(), 100 * kMegabyte, grants, [this](const fs::path&, std::error_code&) {
                     const auto available = static_cast<uintmax_t>(FreeBytes());
                     return fs::space_info{static_cast<uintmax_t>(capacity), available, available};
                   }};
};

TEST_F(EntryStoreLowDiskTest, UploadsLeaveTheMinimumFreeEvenBeforeMaintainRuns) {
  for (int i = 0; i < 150; ++i) Must(Put(i));
  EXPECT_GE(FreeBytes(), kMinFreeBytes);
  EXPECT_LT(FreeBytes(), kMinFreeBytes + 2 * int64_t{kTenth});
}

TEST_F(EntryStoreLowDiskTest, EvictsEvenProtectedEntriesAndGrowsBack) {
  grants.Add("token", {.job_id = 1});
  for (int i = 0; i < 50; ++i) Must(Put(i));
  EXPECT_TRUE(Has(0));
  other_bytes = 5 * kMegabyte;
  Must(store.Maintain());
  EXPECT_GE(FreeBytes(), kMinFreeBytes);
  EXPECT_LT(FreeBytes(), kMinFreeBytes + 2 * int64_t{kTenth});
  EXPECT_TRUE(Has(0) && !Has(1) && Has(49));
  const absl::Status refused = Put(50);
  EXPECT_TRUE(absl::IsResourceExhausted(refused));
  EXPECT_THAT(refused.ToString(), HasSubstr("disk"));

  other_bytes = 0;
  Must(store.Maintain());
  for (int i = 50; i < 90; ++i) Must(Put(i));
}

TEST_F(EntryStoreLowDiskTest, AnUploadLosesItsReservationWhenNothingIsLeftToEvict) {
  CacheUpload upload(store, Key("unfinished"), 0, 4 * kMegabyte, 4 * kMegabyte);
  Must(upload.Write(Blob(0, kMegabyte)));
  other_bytes = 8 * kMegabyte + kMegabyte / 2;
  Must(store.Maintain());
  EXPECT_TRUE(absl::IsResourceExhausted(upload.Write(Blob(0, kMegabyte))));
}

TEST_F(EntryStoreLowDiskTest, LeavesEightGibibytesFreeOnALargeDisk) {
  Must(Put(0));
  capacity = 1'000'000 * kMegabyte;
  other_bytes = capacity - 8193 * kMegabyte;
  Must(store.Maintain());
  EXPECT_TRUE(Has(0));
  other_bytes += kMegabyte;
  Must(store.Maintain());
  EXPECT_FALSE(Has(0));
}

}  // namespace
}  // namespace wheelfarm
