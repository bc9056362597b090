// Keeping layers: in the coordinator's store, on a worker's shelf, and in an administrator's folder.
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "coordinator/storage/layer_store.h"
#include "tests/unit/support.h"
#include "worker/local_store/local_store.h"
#include "worker/local_store/parts_folder.h"
#include "worker/sandbox/startup_hints.h"
#include "worker/toolchain/download.h"

namespace wheelfarm {
namespace {

class LayerStoreTest : public testing::Test {
 protected:
  LayerStoreTest() { Restart(); }

  void Restart() {
    store = Must(LayerStore::Open(
        directory / "layers", *database, [this] { return now; }, {.max_bytes = 25, .max_unused = absl::Hours(100)},
        [this](LayerStore::Layers layers) { announced = std::move(layers); }));
  }

  // Its file has ten bytes.
  std::string Keep(const std::string& key, int64_t job_id = 1, const std::string& more = "part: 'cuda'") const {
    BlobStore::Writer writer = Must(store->files().StartWriting(10));
    Must(writer.Write(std::string(10, key.front())));
    auto layer = Proto<v1::StoredLayer>(more);
    layer.set_key(key);
    layer.set_sha256(Must(writer.Commit()).sha256());
    Must(store->Keep({layer}, job_id));
    return layer.sha256();
  }

  std::vector<std::string> KeysAfter(absl::Duration time) {
    now += time;
    Must(store->Evict());
    std::vector<std::string> keys;
    for (const auto& [key, layer] : announced) keys.push_back(key);
    return keys;
  }

  const TempDirectory directory;
  const std::unique_ptr<Database> database = Must(Database::Open(directory / "farm.db"));
  absl::Time now = absl::Now();
  LayerStore::Layers announced;
  std::unique_ptr<LayerStore> store;
};

TEST_F(LayerStoreTest, EvictsByAgeAndSizeButNotWhatAnAttemptMayBeDownloading) {
  Keep("a");
  const std::string second = Keep("b");
  now += absl::Minutes(10);
  Keep("c");
  Must(store->Find({"a"}));
  EXPECT_THAT(KeysAfter(absl::Minutes(10)), ElementsAre("a", "b", "c"));
  Restart();
  EXPECT_THAT(KeysAfter(absl::Hours(2)), ElementsAre("a", "c"));
  EXPECT_FALSE(store->files().Find(second).ok());
  Must(store->Find({"c"}));
  EXPECT_THAT(KeysAfter(absl::Hours(99)), ElementsAre("c"));
}

TEST_F(LayerStoreTest, AnEvictedRootStaysPinnedToItsImageUntilItIsPurged) {
  Keep("a", 7, "part: 'root' origin: 'ubuntu:16.04@sha256:abc'");
  EXPECT_THAT(KeysAfter(absl::Hours(101)), ElementsAre());
  EXPECT_EQ(Must(store->Find({"a"})).at(0).origin(), "ubuntu:16.04@sha256:abc");
  Must(store->Purge(7));
  EXPECT_TRUE(Must(store->Find({"a"})).empty());
}

TEST_F(LayerStoreTest, APurgeTakesAJobsFileFromEveryKeyThatSharesIt) {
  Keep("a1", 1);
  Keep("a2", 2);
  Keep("b", 2);
  EXPECT_EQ(Must(store->Purge(1)), 1);
  EXPECT_THAT(KeysAfter(absl::ZeroDuration()), ElementsAre("b"));
}

TEST_F(LayerStoreTest, ADamagedFileIsDroppedSoThatItIsPreparedAgain) {
  const std::string sha256 = Keep("a");
  Must(WriteFile(Must(store->files().Find(sha256)), "aaaaaaaaab"));
  EXPECT_TRUE(absl::IsNotFound(store->Send(sha256, [](absl::string_view) { return absl::OkStatus(); })));
  EXPECT_THAT(KeysAfter(absl::ZeroDuration()), ElementsAre());
}

TEST(LocalStoreTest, EvictsTheLeastRecentlyUsedAndNothingThatIsHeld) {
  const TempDirectory directory;
  const LocalStore store(directory / "store");
  const auto put = [&](const std::string& name, int64_t used) {
    LocalStore::Item item = Must(store.Put(Sha256Hex(name), directory.Write(name, std::string(1 << 20, 'x'))));
    const std::array<timespec, 2> times = {{{used, 0}, {used, 0}}};
    futimens(item.pin.get(), times.data());
    return item;
  };
  const LocalStore::Item held = put("held", 100);
  put("old", 200);
  put("taken", 300);
  put("new", 400);
  EXPECT_TRUE(store.Acquire(Sha256Hex("taken")));
  EXPECT_THAT(store.Evict(3, absl::InfinitePast()).digests,
              ElementsAre(Sha256Hex("taken"), Sha256Hex("new"), held.digest));
  EXPECT_THAT(store.Evict(3, absl::FromUnixSeconds(500)).digests, ElementsAre(Sha256Hex("taken"), held.digest));
  EXPECT_FALSE(store.Acquire(Sha256Hex("new")));
}

TEST(PartsFolderTest, ReadsTheNamesThatMakersGiveTheirFiles) {
  const TempDirectory folder;
  const auto read = [&](const std::string& name) {
    const std::optional<v1::Layer> layer = FolderLayer(folder.Write(name, "x"));
    return layer ? absl::StrCat(layer->part(), " ", layer->version(), " ", layer->cuda()) : "nothing";
  };
  EXPECT_EQ(read("bazel-4.2.1-linux-x86_64"), "bazel 4.2.1 ");
  EXPECT_EQ(read("bazel-0.13.1-installer-linux-x86_64.sh"), "bazel 0.13.1 ");
  EXPECT_EQ(read("cuda_9.2.148_396.37_linux.run"), "cuda 9.2.148 ");
  EXPECT_EQ(read("cudnn-9.2-linux-x64-v7.1.tgz"), "cudnn 7.1 9.2");
  EXPECT_EQ(read("cudnn-linux-x86_64-8.9.7.29_cuda12-archive.tar.xz"), "cudnn 8.9.7.29 12");
  EXPECT_EQ(read("nccl_2.2.12-1+cuda9.2_x86_64 (1).txz"), "nccl 2.2.12 9.2");
  EXPECT_EQ(read("TensorRT-8.6.1.6.Linux.x86_64-gnu.cuda-11.8.tar.gz"), "tensorrt 8.6.1.6 11.8");
  EXPECT_EQ(read("cpython-3.9.25+20251031-x86_64-unknown-linux-gnu-install_only.tar.gz"), "python 3.9.25 ");
  EXPECT_EQ(read("gcc-5.4"), "gcc 5.4 ");
  EXPECT_EQ(read("clang+llvm-18.1.8-x86_64-linux-gnu-ubuntu-18.04.tar.xz"), "clang 18.1.8 ");
  EXPECT_EQ(read("LLVM-20.1.8-Linux-X64.tar.xz"), "clang 20.1.8 ");
  EXPECT_EQ(read("xenial.tar"), "root  ");
  for (const char* name : {"bazel-4.2.1-linux-x86_64.sha256", "cuda-12.9.run.crdownload", ".DS_Store"})
    EXPECT_EQ(read(name), "nothing");
}

TEST(PartsFolderTest, AnEntrysKeyChangesWithAnyFileInIt) {
  const TempDirectory folder;
  folder.Write("nccl-2.2/include/nccl.h", "old");
  const std::string key = FolderLayer(folder / "nccl-2.2")->key();
  EXPECT_EQ(FolderLayer(folder / "nccl-2.2")->key(), key);
  folder.Write("nccl-2.2/include/nccl.h", "newer");
  EXPECT_NE(FolderLayer(folder / "nccl-2.2")->key(), key);
}

TEST(ManifestTest, TakesTheComponentsThatAreThereForThisPlatformAndCuda) {
  const auto wanted = Proto<v1::Origin::Download>("components: ['cuda_nvcc', 'cuda_crt', 'cudnn', 'release_date']");
  const std::string json = absl::StrReplaceAll(R"({"release_date": "x",
      "cuda_nvcc": {"linux-sbsa": {"relative_path": "arm", "sha256": "#"}, "linux-x86_64": {"relative_path": "nvcc", "sha256": "#"}},
      "cudnn": {"linux-x86_64": {"cuda11": {"relative_path": "old", "sha256": "#"}, "cuda12": {"relative_path": "new", "sha256": "#"}}},
      "nsight": {"linux-x86_64": {"relative_path": "unwanted", "sha256": "#"}}})",
                                               {{"#", Sha256Hex("")}});
  std::vector<std::string> paths;
  for (const v1::Origin::Download& archive : Must(ArchivesInManifest(json, wanted, "12.3")))
    paths.push_back(archive.urls(0));
  EXPECT_THAT(paths, ElementsAre("nvcc", "new"));
  for (const char* bad : {"<html>", "[]", R"({"cuda_nvcc": {"linux-x86_64": {"relative_path": "unchecked"}}})"}) {
    EXPECT_TRUE(IsBuildFailure(ArchivesInManifest(bad, wanted, "12.3").status())) << bad;
  }
}

TEST(StartAdviceTest, NamesTheSettingThatIsInTheWay) {
  const TempDirectory settings;
  const std::string message = "bwrap: setting up uid map: Permission denied";
  EXPECT_THAT(StartupHint(message, settings.path()), HasSubstr("RestrictNamespaces="));
  settings.Write("kernel/apparmor_restrict_unprivileged_userns", "1\n");
  EXPECT_THAT(StartupHint(message, settings.path()), HasSubstr("bwrap-userns-restrict"));
  settings.Write("kernel/unprivileged_userns_clone", "0\n");
  EXPECT_THAT(StartupHint(message, settings.path()), HasSubstr("kernel.unprivileged_userns_clone=1"));
}

}  // namespace
}  // namespace wheelfarm
