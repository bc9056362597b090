#include "coordinator/cache/bazel_cache.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <random>
#include <thread>

#include "bazel/remote_execution.pb.h"
#include "tests/unit/coordinator/cache/blobs.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

CacheKey KeyOf(const std::string& bytes) { return {false, Sha256Hex(bytes)}; }
CacheKey Action(const std::string& name) { return {true, Sha256Hex(name)}; }

void Overwrite(const fs::path& path, int64_t offset, const std::string& bytes) {
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary).seekp(offset) << bytes;
}

class BazelCacheTest : public testing::Test {
 protected:
  void Reopen(int64_t max_bytes = kMegabyte) {
    cache.reset();
    cache = Must(BazelCache::Open(root, max_bytes, grants));
  }

  // Leaves the directory as a kill would, with no cache open.
  void Crash() {
    fs::copy(root, directory / "copy", fs::copy_options::recursive);
    upload.reset();
    cache.reset();
    fs::remove_all(root);
    fs::rename(directory / "copy", root);
  }

  absl::Status Put(const CacheKey& key, const std::string& bytes, bool send_size = true) {
    const std::unique_ptr<CacheUpload> put = cache->StartPut(grant, key, send_size ? std::ssize(bytes) : 0);
    const absl::Status written = put->Write(bytes);
    return written.ok() ? put->Finish() : written;
  }
  absl::Status Put(const std::string& bytes) { return Put(KeyOf(bytes), bytes); }

  void PutBlobs(int first, int end, int size = kTenth) {
    for (int i = first; i < end; ++i) Must(Put(Blob(i, size)));
  }

  std::optional<std::string> Get(const CacheKey& key) {
    absl::StatusOr<CachedBytes> found = cache->Get(grant, key);
    if (absl::IsNotFound(found.status())) return std::nullopt;
    const CachedBytes contents = Must(std::move(found));
    return contents.file.valid() ? Must(ReadAt(contents.file, 0, 100 * kMegabyte)) : contents.bytes;
  }

  bool Has(const std::string& bytes) {
    const std::optional<std::string> found = Get(KeyOf(bytes));
    EXPECT_TRUE(!found || *found == bytes) << "wrong bytes were served";
    return found.has_value();
  }

  std::vector<int> PresentBlobs(int end, int size = kTenth) {
    std::vector<int> present;
    for (int i = 0; i < end; ++i) {
      if (Has(Blob(i, size))) present.push_back(i);
    }
    return present;
  }

  // Returns the file's Digest in text format.
  std::string PutFile(const std::string& bytes) {
    Must(Put(bytes));
    return "{ hash: '" + Sha256Hex(bytes) + "' size_bytes: " + std::to_string(bytes.size()) + " }";
  }

  std::string PutResult(const CacheKey& key, const std::string& object = "object") {
    const auto tree = Proto<bazel::Tree>("root { files { digest " + PutFile("top") + " } } children { files { digest " +
                                         PutFile("deep") + " } }");
    const auto result = Proto<bazel::ActionResult>(
        "output_files { digest " + PutFile(object) + " } output_files { digest { hash: 'empty' } }" +
        "output_directories { tree_digest " + PutFile(tree.SerializeAsString()) + " }" + "stdout_digest " +
        PutFile("out") + "stderr_digest " + PutFile("warning"));
    Must(Put(key, result.SerializeAsString()));
    return result.SerializeAsString();
  }

  std::vector<fs::path> Files() const {
    std::vector<fs::path> files;
    for (const auto& found : fs::recursive_directory_iterator(root)) {
      if (found.is_regular_file() && found.path() != index) files.push_back(found.path());
    }
    return files;
  }

  int64_t DiskUsage() const {
    int64_t bytes = 0;
    for (const auto& found : fs::recursive_directory_iterator(root)) {
      struct stat info {};
      if (stat(found.path().c_str(), &info) == 0) bytes += info.st_blocks * 512;
    }
    return bytes;
  }

  const TempDirectory directory;
  const fs::path root = directory / "cache";
  const fs::path index = root / "index";
  const CacheKey action = Action("action");
  CacheGrants grants;
  CacheGrant grant{.name_space = "gcc"};
  std::unique_ptr<BazelCache> cache = Must(BazelCache::Open(root, kMegabyte, grants));
  std::unique_ptr<CacheUpload> upload;
};

TEST_F(BazelCacheTest, AcceptsOnlyFilesThatMatchTheirDigest) {
  for (const int size : {5, 400'000}) {
    const std::string bytes = Blob(1, size);
    EXPECT_TRUE(absl::IsInvalidArgument(Put(KeyOf(bytes), Blob(2, size))));
    EXPECT_FALSE(Has(bytes));
    Must(Put(bytes));
    EXPECT_TRUE(absl::IsInvalidArgument(Put(KeyOf(bytes), bytes.substr(1))));
    EXPECT_TRUE(Has(bytes));
  }
  EXPECT_EQ(Files().size(), 2U);
  EXPECT_TRUE(Has(""));
}

TEST_F(BazelCacheTest, RefusesWhatIsTooLargeWithoutEvicting) {
  PutBlobs(0, 3);
  EXPECT_TRUE(absl::IsResourceExhausted(Put(Blob(3, kMegabyte))));
  EXPECT_TRUE(absl::IsInvalidArgument(cache->StartPut(grant, KeyOf(""), (int64_t{16} << 30) + 1)->Write("x")));
  EXPECT_THAT(PresentBlobs(4), ElementsAre(0, 1, 2));
}

TEST_F(BazelCacheTest, AResultIsServedOnlyInItsNamespaceOrAsAFallback) {
  const std::string shared = PutResult(action);
  grant = {.name_space = "clang"};
  EXPECT_FALSE(Get(action));
  grant.fallback_name_space = "gcc";
  EXPECT_EQ(Get(action), shared);
  const std::string own = PutResult(action, "other object");
  EXPECT_EQ(Get(action), own);
  grant = {.name_space = "gcc"};
  EXPECT_EQ(Get(action), shared);
}

TEST_F(BazelCacheTest, AFileCannotPassForAResult) {
  const std::string result = PutResult(action);
  Must(Put(grant.name_space + action.hash));
  EXPECT_EQ(Get(action), result);
}

TEST_F(BazelCacheTest, AResultIsAMissWithoutAnyOneOfItsFiles) {
  for (int i = 0; i < 14; ++i) {
    fs::remove_all(root);
    Reopen();
    PutResult(action);
    std::vector<fs::path> files = Files();
    ASSERT_EQ(files.size(), 7U);
    std::sort(files.begin(), files.end());
    i < 7 ? fs::resize_file(files[i], 1) : static_cast<void>(fs::remove(files[i - 7]));
    EXPECT_FALSE(Get(action)) << i;
    PutResult(action);
    EXPECT_TRUE(Get(action)) << i;
  }
}

TEST_F(BazelCacheTest, AResultThatDoesNotParseIsAMiss) {
  for (const char* bytes : {"", "\xff\xff"}) {
    Must(Put(action, bytes));
    EXPECT_FALSE(Get(action));
  }
}

TEST_F(BazelCacheTest, EvictsTheLeastRecentlyUsedEvenAcrossARestart) {
  PutBlobs(0, 10);
  EXPECT_TRUE(Has(Blob(0)));
  Must(Put(Blob(1)));
  Must(cache->Maintain());
  Crash();
  Reopen();
  PutBlobs(10, 13);
  EXPECT_THAT(PresentBlobs(13), ElementsAre(0, 1, 5, 6, 7, 8, 9, 10, 11, 12));
}

TEST_F(BazelCacheTest, ANonBlockingUploadEvictsNothing) {
  PutBlobs(0, 10);
  upload = cache->StartPut(grant, KeyOf(Blob(10)), kTenth);
  EXPECT_TRUE(absl::IsUnavailable(upload->ReserveSpace(1, IoMode::kNonBlocking)));
  EXPECT_EQ(PresentBlobs(10).size(), 10U);
  Must(upload->ReserveSpace(1, IoMode::kBlocking));
  Must(upload->ReserveSpace(kTenth, IoMode::kNonBlocking));
  EXPECT_EQ(PresentBlobs(10).size(), 9U);
}

TEST_F(BazelCacheTest, ServingAResultMarksItsFilesAsUsed) {
  PutResult(action, Blob(100));
  for (int i = 0; i < 30; ++i) {
    Must(Put(Blob(i)));
    ASSERT_TRUE(Get(action)) << i;
  }
}

TEST_F(BazelCacheTest, NeverTakesMoreDiskThanItsLimit) {
  std::mt19937 random(1);
  for (int i = 0; i < 700; ++i) {
    const std::string bytes = Blob(i, i % 350 < 300 ? 8 : static_cast<int>(8 + random() % 400'000));
    Must(Put(KeyOf(bytes), bytes, /*send_size=*/i % 2 == 0));
    ASSERT_LE(DiskUsage(), cache->usage().bytes) << i;
    ASSERT_LE(cache->usage().bytes, kMegabyte) << i;
  }
}

TEST_F(BazelCacheTest, CountsUploadsInProgressUntilTheyAreAbandoned) {
  PutBlobs(0, 10);
  upload = cache->StartPut(grant, KeyOf("unfinished"), 0);
  Must(upload->Write(Blob(0, 800'000)));
  EXPECT_LE(DiskUsage(), kMegabyte);
  EXPECT_TRUE(absl::IsResourceExhausted(Put(Blob(20, 500'000))));
  upload.reset();
  Must(Put(Blob(20, 500'000)));
}

TEST_F(BazelCacheTest, ProtectsWhatARunningBuildHasUsed) {
  PutBlobs(0, 10);
  grants.Add("token", {.job_id = 1});
  EXPECT_TRUE(Has(Blob(0)));
  PutBlobs(10, 18);
  EXPECT_TRUE(absl::IsResourceExhausted(Put(Blob(30, 3 * kTenth))));
  EXPECT_EQ(cache->usage().entries, 10) << "a refused upload evicts nothing";
  Must(Put(Blob(18)));
  EXPECT_TRUE(absl::IsResourceExhausted(Put(Blob(19))));
  EXPECT_TRUE(Put(Blob(0)).ok()) << "a duplicate needs no space";
  EXPECT_THAT(PresentBlobs(20), ElementsAre(0, 10, 11, 12, 13, 14, 15, 16, 17, 18));
  grants.Remove("token");
  Must(Put(Blob(19)));
}

TEST_F(BazelCacheTest, ProtectionSurvivesARestart) {
  grants.Add("token", {.job_id = 1});
  PutBlobs(0, 10);
  Must(cache->Maintain());
  Crash();
  grants.Remove("token");
  Reopen();
  grants.Add("token", {.job_id = 1});
  Must(cache->Maintain());
  EXPECT_TRUE(absl::IsResourceExhausted(Put(Blob(10))));
  grants.Add("later", {.job_id = 2});
  grants.Remove("token");
  Must(Put(Blob(10)));
}

TEST_F(BazelCacheTest, AFailedWriteDamagesNothing) {
  Must(Put(Blob(0)));
  const int64_t before = cache->usage().bytes;
  rlimit original{};
  getrlimit(RLIMIT_FSIZE, &original);
  const rlimit tight{kTenth / 2, original.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const absl::Status status = Put(Blob(1));
  setrlimit(RLIMIT_FSIZE, &original);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(absl::IsResourceExhausted(status)) << status;
  EXPECT_THAT(PresentBlobs(2), ElementsAre(0));
  EXPECT_EQ(cache->usage().bytes, before);
  EXPECT_EQ(Files().size(), 1U);
}

TEST_F(BazelCacheTest, ALowerLimitEvictsTheOldestAndShrinksTheIndex) {
  Reopen(20 * kMegabyte);
  PutBlobs(0, 2000, 8);
  for (int restart = 0; restart < 2; ++restart) {
    Reopen();
    EXPECT_LE(DiskUsage(), kMegabyte);
    const std::vector<int> present = PresentBlobs(2000, 8);
    ASSERT_GT(present.size(), 240U);
    EXPECT_EQ(present.front(), 2000 - std::ssize(present));
  }
}

TEST_F(BazelCacheTest, ServesNothingThatACrashDamaged) {
  const std::function<void(const fs::path&)> damages[] = {
      [](const fs::path& file) { fs::resize_file(file, 0); },
      [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) / 2); },
      [](const fs::path& file) { Overwrite(file, 0, std::string(fs::file_size(file), '\0')); },
      [](const fs::path& file) { Overwrite(file, static_cast<int64_t>(fs::file_size(file)) / 2, "#"); },
  };
  for (const auto& damage : damages) {
    for (std::size_t victim = 0; victim < 7; ++victim) {
      fs::remove_all(root);
      Reopen();
      const std::string result = PutResult(action, Blob(0));
      Crash();
      std::vector<fs::path> files = Files();
      std::sort(files.begin(), files.end());
      damage(files.at(victim));
      Reopen();
      EXPECT_FALSE(Get(action)) << victim;
      Has(Blob(0));
      PutResult(action, Blob(0));
      EXPECT_EQ(Get(action), result) << victim;
    }
  }
}

TEST_F(BazelCacheTest, DamageToTheIndexCostsOnlyTheEntriesThatItTouches) {
  PutBlobs(0, 3, 8);
  Crash();
  const std::string intact = Must(ReadFile(index));
  fs::copy(root, directory / "sound", fs::copy_options::recursive);
  for (int offset = 32; offset < 32 + 3 * 56; offset += 5) {
    for (const bool cut : {false, true}) {
      cache.reset();
      fs::remove_all(root);
      fs::copy(directory / "sound", root, fs::copy_options::recursive);
      cut ? fs::resize_file(index, offset) : Overwrite(index, offset, {static_cast<char>(~intact[offset])});
      Reopen();
      EXPECT_EQ(std::ssize(PresentBlobs(3, 8)), cut ? (offset - 32) / 56 : 2) << offset;
      EXPECT_EQ(std::ssize(Files()), cache->usage().entries) << offset;
    }
  }
}

TEST_F(BazelCacheTest, AnUploadCutOffByACrashLeavesNothing) {
  Must(Put(Blob(0)));
  upload = cache->StartPut(grant, KeyOf("unfinished"), 0);
  Must(upload->Write(Blob(0, 600'000)));
  Crash();
  ASSERT_EQ(Files().size(), 2U);
  Reopen();
  EXPECT_EQ(Files().size(), 1U);
  EXPECT_TRUE(Has(Blob(0)));
}

TEST_F(BazelCacheTest, ADuplicateIsWrittenOnlyToRepairDamage) {
  Reopen(4 * kMegabyte);
  const std::string bytes = Blob(0, 900'000);
  Must(Put(bytes));
  const std::vector<fs::path> first = Files();
  Must(Put(bytes));
  EXPECT_EQ(Files(), first);
  for (const int offset : {0, 600'000, 899'999}) {
    Overwrite(Files().at(0), offset, "#");
    Must(Put(bytes));
    EXPECT_TRUE(Has(bytes));
    EXPECT_EQ(Files().size(), 1U);
  }
}

TEST_F(BazelCacheTest, ADuplicateIsStoredIfTheExistingEntryIsRemovedMeanwhile) {
  grant.job_id = 1;
  const std::string bytes = Blob(0, 400'000);
  Must(Put(bytes));
  upload = cache->StartPut({.job_id = 2}, KeyOf(bytes), 0);
  Must(upload->Write(bytes));
  Must(cache->Purge(1));
  Must(upload->Finish());
  EXPECT_TRUE(Has(bytes));
}

TEST_F(BazelCacheTest, OnlyTheFirstReadOfALargeFileAfterAStartIsSlow) {
  Reopen(8 * kMegabyte);
  const std::string bytes = Blob(0, 2 * kMegabyte);
  PutResult(action, bytes);
  EXPECT_TRUE(cache->Get(grant, action, IoMode::kNonBlocking).ok());
  Reopen(8 * kMegabyte);
  EXPECT_TRUE(absl::IsUnavailable(cache->Get(grant, action, IoMode::kNonBlocking).status()));
  EXPECT_TRUE(Get(action));
  EXPECT_TRUE(cache->Get(grant, KeyOf(bytes), IoMode::kNonBlocking).ok());
}

TEST_F(BazelCacheTest, RecoversWhenItsDirectoryIsDeletedEvenIfItWasFull) {
  grants.Add("token", {.job_id = 1});
  PutBlobs(0, 10);
  EXPECT_FALSE(Put(Blob(10)).ok());
  fs::remove_all(root);
  PutBlobs(10, 12);
  EXPECT_THAT(PresentBlobs(12), ElementsAre(10, 11));
  fs::remove_all(root);
  Must(Put(Blob(12)));
  Must(cache->Maintain());
  EXPECT_EQ(cache->usage().entries, 1);
  Crash();
  Reopen();
  EXPECT_THAT(PresentBlobs(13), ElementsAre(12));
}

TEST_F(BazelCacheTest, RewritesALostIndex) {
  PutBlobs(0, 2);
  for (const bool cut : {false, true}) {
    cut ? fs::resize_file(index, 40) : static_cast<void>(fs::remove(index));
    Must(cache->Maintain());
    Crash();
    Reopen();
    EXPECT_THAT(PresentBlobs(2), ElementsAre(0, 1));
  }
}

TEST_F(BazelCacheTest, DiscardsAnUnknownFormat) {
  PutBlobs(0, 2);
  cache.reset();
  Overwrite(index, 0, "another format");
  for (const char* stray : {"cache/1", "cache/0/7", "cache/5/5"}) directory.Write(stray, "?");
  const std::array foreign = {"cache/notes", "cache/thesis/draft", "cache/0/007", "cache/6/6/6"};
  for (const char* name : foreign) directory.Write(name, "?");
  Reopen();
  for (const char* name : foreign) EXPECT_TRUE(fs::remove(directory / name)) << name << " is not the cache's to delete";
  EXPECT_THAT(Files(), ElementsAre());
  PutBlobs(2, 3);
  Reopen();
  EXPECT_THAT(PresentBlobs(3), ElementsAre(2));
}

TEST_F(BazelCacheTest, PurgeRemovesAJobsResultsAndTheFilesThatItUploadedFirst) {
  grant.job_id = 1;
  PutResult(Action("earlier"), "sound");
  grant.job_id = 2;
  PutResult(Action("one"), "sound");
  PutResult(Action("two"), "poison");
  grant.job_id = 3;
  Must(Put("poison"));
  Reopen();
  EXPECT_EQ(Must(cache->Purge(2)), 2);
  EXPECT_EQ(Must(cache->Purge(2)), 0);
  Crash();
  Reopen();
  EXPECT_TRUE(Get(Action("earlier")));
  EXPECT_FALSE(Get(Action("one")) || Get(Action("two")) || Has("poison"));
}

TEST_F(BazelCacheTest, ServesCorrectBytesDuringConcurrentEviction) {
  std::vector<std::jthread> threads(4);
  for (int seed = 0; seed < 4; ++seed) {
    threads[seed] = std::jthread([this, seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 1500; ++i) {
        const std::string bytes = Blob(static_cast<int>(random() % 60), 30'000);
        random() % 2 == 0 ? Must(Put(bytes)) : static_cast<void>(Has(bytes));
        if (i % 100 == 0) Must(cache->Maintain());
      }
    });
  }
  threads.clear();
  EXPECT_EQ(std::ssize(Files()), cache->usage().entries);
  EXPECT_LE(DiskUsage(), kMegabyte);
}

}  // namespace
}  // namespace wheelfarm
