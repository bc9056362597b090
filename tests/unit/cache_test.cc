#include "bazel/action_result.pb.h"
#include "coordinator/cache/bazel_cache.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

class CacheTest : public testing::Test {
 protected:
  void Put(const CacheKey& key, const std::string& bytes) const {
    BlobStore::Writer writer = Must(cache.StartPut(key));
    Must(writer.Write(bytes));
    Must(cache.FinishPut("gcc", key, writer));
  }

  // Returns the file's Digest in text format.
  std::string PutFile(const std::string& bytes) {
    Put({false, Sha256Hex(bytes)}, bytes);
    files.push_back(ShardedPath(directory / "cas", Sha256Hex(bytes)));
    return "{ hash: '" + Sha256Hex(bytes) + "' size_bytes: " + std::to_string(bytes.size()) + " }";
  }

  void PutResult() {
    const auto tree = Proto<bazel::Tree>("root { files { digest " + PutFile("top") + " } } children { files { digest " +
                                         PutFile("deep") + " } }");
    const auto result = Proto<bazel::ActionResult>(
        "output_files { digest " + PutFile("object") + " } output_files { digest { hash: 'empty' } }" +
        "output_directories { tree_digest " + PutFile(tree.SerializeAsString()) + " }" + "stdout_digest " +
        PutFile("out") + "stderr_digest " + PutFile("warning"));
    Put(action, result.SerializeAsString());
  }

  const TempDirectory directory;
  const BazelCache cache = Must(BazelCache::Open(directory.path()));
  const CacheKey action{true, Sha256Hex("action")};
  std::vector<fs::path> files;
};

TEST_F(CacheTest, AResultIsServedOnlyInItsNamespace) {
  PutResult();
  EXPECT_TRUE(cache.Get("gcc", action).ok());
  EXPECT_TRUE(absl::IsNotFound(cache.Get("clang", action).status()));
}

TEST_F(CacheTest, AResultIsAMissWithoutAnyOneOfItsFiles) {
  PutResult();
  ASSERT_EQ(files.size(), 6U);
  for (const fs::path& file : std::vector(files)) {
    fs::resize_file(file, 1);
    EXPECT_FALSE(cache.Get("gcc", action).ok()) << file;
    fs::remove(file);
    EXPECT_FALSE(cache.Get("gcc", action).ok()) << file;
    PutResult();
    EXPECT_TRUE(cache.Get("gcc", action).ok());
  }
}

TEST_F(CacheTest, ADamagedResultIsAMiss) {
  for (const char* bytes : {"", "\xff\xff"}) {
    Put(action, bytes);
    EXPECT_FALSE(cache.Get("gcc", action).ok());
  }
}

TEST_F(CacheTest, GoesOnAfterItsDirectoryIsDeleted) {
  Must(RemoveTree(directory.path()));
  PutResult();
  EXPECT_TRUE(cache.Get("gcc", action).ok());
}

}  // namespace
}  // namespace wheelfarm
