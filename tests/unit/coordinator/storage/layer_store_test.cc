#include "coordinator/storage/layer_store.h"

#include <absl/time/clock.h>

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

class LayerStoreTest : public testing::Test {
 protected:
  LayerStoreTest() { Restart(); }

  void Restart() {
    store = Must(LayerStore::Open(
        directory / "layers", *database, [this] { return now; }, {.max_bytes = 25, .max_unused = absl::Hours(100)},
        [this](LayerStore::Layers layers) { reported = std::move(layers); }));
  }

  // Adds a layer whose file has ten bytes, and returns the digest of the file.
  std::string AddLayer(const std::string& key, int64_t job_id = 1, const std::string& more = "part: 'cuda'") const {
    BlobStore::Writer writer = Must(store->files().StartWriting(10));
    Must(writer.Write(std::string(10, key.front())));
    auto layer = Proto<v1::StoredLayer>(more);
    layer.set_key(key);
    layer.set_sha256(Must(writer.Commit()).sha256());
    Must(store->Add({layer}, job_id));
    return layer.sha256();
  }

  std::vector<std::string> KeysAfter(absl::Duration time) {
    now += time;
    Must(store->Evict());
    std::vector<std::string> keys;
    for (const auto& [key, layer] : reported) keys.push_back(key);
    return keys;
  }

  const TempDirectory directory;
  const std::unique_ptr<Database> database = Must(Database::Open(directory / "farm.db"));
  absl::Time now = absl::Now();
  LayerStore::Layers reported;
  std::unique_ptr<LayerStore> store;
};

TEST_F(LayerStoreTest, EvictsByAgeAndSizeButNotWhatAnAttemptMayBeDownloading) {
  AddLayer("a");
  const std::string second = AddLayer("b");
  now += absl::Minutes(10);
  AddLayer("c");
  Must(store->Find({"a"}));
  EXPECT_THAT(KeysAfter(absl::Minutes(10)), ElementsAre("a", "b", "c"));
  Restart();
  EXPECT_THAT(KeysAfter(absl::Hours(2)), ElementsAre("a", "c"));
  EXPECT_FALSE(store->files().Find(second).ok());
  Must(store->Find({"c"}));
  EXPECT_THAT(KeysAfter(absl::Hours(99)), ElementsAre("c"));
}

TEST_F(LayerStoreTest, AnEvictedRootStaysPinnedToItsImageUntilItIsPurged) {
  AddLayer("a", 7, "part: 'root' origin: 'ubuntu:16.04@sha256:abc'");
  EXPECT_THAT(KeysAfter(absl::Hours(101)), ElementsAre());
  EXPECT_EQ(Must(store->Find({"a"})).at(0).origin(), "ubuntu:16.04@sha256:abc");
  Must(store->Purge(7));
  EXPECT_TRUE(Must(store->Find({"a"})).empty());
}

TEST_F(LayerStoreTest, PurgeRemovesAJobsFileFromEveryKeyThatSharesIt) {
  AddLayer("a1", 1);
  AddLayer("a2", 2);
  AddLayer("b", 2);
  EXPECT_EQ(Must(store->Purge(1)), 1);
  EXPECT_THAT(KeysAfter(absl::ZeroDuration()), ElementsAre("b"));
}

TEST_F(LayerStoreTest, ADamagedFileIsDroppedSoThatItIsPreparedAgain) {
  const std::string sha256 = AddLayer("a");
  Must(WriteFile(Must(store->files().Find(sha256)), "aaaaaaaaab"));
  EXPECT_TRUE(absl::IsNotFound(store->Send(sha256, [](absl::string_view) { return absl::OkStatus(); })));
  EXPECT_THAT(KeysAfter(absl::ZeroDuration()), ElementsAre());
}

}  // namespace
}  // namespace wheelfarm
