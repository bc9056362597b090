#include "worker/helper/input_tree.h"

#include <sys/stat.h>

#include <random>

#include "common/base/status.h"
#include "common/reapi/protocol.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

// Maps a path to a file's contents. Contents that start with "->" are a link's target, and with "#!" a program's.
using TreeFiles = std::map<std::string, std::string>;

class MemoryBlobs : public BlobSource {
 public:
  absl::Status ReadBlobs(const std::vector<bazel::Digest>& digests, Sink sink, const CancellationToken&) override {
    for (const bazel::Digest& digest : digests) {
      if (!blobs.contains(digest.hash())) return MissingBlobsError({digest});
      ++reads;
      RETURN_IF_ERROR(sink(digest, blobs[digest.hash()], true));
    }
    return absl::OkStatus();
  }

  bazel::Digest Put(const std::string& bytes) {
    blobs[Sha256Hex(bytes)] = bytes;
    return BlobDigest(bytes);
  }

  bazel::Digest PutTree(const TreeFiles& files) {  // NOLINT(misc-no-recursion)
    bazel::Directory directory;
    std::map<std::string, TreeFiles> children;
    for (const auto& [path, contents] : files) {
      if (const std::size_t slash = path.find('/'); slash != std::string::npos) {
        children[path.substr(0, slash)][path.substr(slash + 1)] = contents;
      } else if (contents.starts_with("->")) {
        bazel::Directory::Symlink& link = *directory.add_symlinks();
        link.set_name(path);
        link.set_target(contents.substr(2));
      } else {
        bazel::Directory::File& file = *directory.add_files();
        file.set_name(path);
        file.set_is_executable(contents.starts_with("#!"));
        *file.mutable_digest() = Put(contents);
      }
    }
    for (const auto& [name, below] : children) AddChild(directory, name, PutTree(below));
    return Put(directory.SerializeAsString());
  }

  static void AddChild(bazel::Directory& directory, const std::string& name, const bazel::Digest& digest) {
    bazel::Directory::Subdirectory& child = *directory.add_directories();
    child.set_name(name);
    *child.mutable_digest() = digest;
  }

  std::map<std::string, std::string> blobs;
  int reads = 0;
};

class InputTreeTest : public testing::Test {
 protected:
  InputTreeTest() { Must(MakeDirectories(directory_ / "blobs")); }

  absl::Status Update(const bazel::Digest& root) {
    ASSIGN_OR_RETURN(const auto inputs, cache_.Load(root, CancellationToken()));
    return tree_.Update(inputs);
  }

  TreeFiles OnDisk() const {
    TreeFiles files;
    for (const fs::path& path : Must(ListTree(root_))) {
      const std::string name = path.lexically_relative(root_);
      if (fs::is_symlink(path)) {
        files[name] = "->" + fs::read_symlink(path).string();
      } else if (fs::is_regular_file(path)) {
        files[name] = Must(ReadFile(path));
        EXPECT_EQ((fs::status(path).permissions() & fs::perms::owner_exec) != fs::perms::none,
                  files[name].starts_with("#!"));
      } else if (fs::is_empty(path)) {
        files[name] = "an empty directory";
      }
    }
    return files;
  }

  TempDirectory directory_;
  const fs::path root_ = directory_ / "tree";
  MemoryBlobs source_;
  InputCache cache_{source_, directory_ / "blobs", 1000};
  InputTree tree_{cache_, root_};
};

TEST_F(InputTreeTest, HasExactlyEachActionsInputsWhateverTheLastActionLeft) {
  const fs::path outside = directory_.Write("outside/a", "the worker's own").parent_path();
  const std::vector<std::string> contents = {"", "one", "two", "#!", "->a", "->" + outside.string()};
  std::mt19937 random(1);
  const auto random_path = [&] {
    std::string path(1, "ab"[random() % 2]);
    while (random() % 3 != 0) path += {'/', "abc"[random() % 3]};
    return path;
  };
  for (int round = 0; round < 300; ++round) {
    TreeFiles files;
    for (int i = 0; i < 8; ++i) {
      const std::string path = random_path();
      const auto conflicts = [&](const auto& other) {
        return IsWithin(path, other.first) || IsWithin(other.first, path);
      };
      if (absl::c_none_of(files, conflicts)) files[path] = contents[random() % contents.size()];
    }
    // The same inputs again must also undo what the action did.
    for (int repeat = 0; repeat < 2; ++repeat) {
      Must(Update(source_.PutTree(files)));
      ASSERT_EQ(OnDisk(), files) << "round " << round;
      const std::vector<fs::path> paths = Must(ListTree(root_));
      const fs::path victim = random() % 10 == 0 ? root_ : paths[random() % paths.size()];
      const bool was_directory = fs::is_directory(fs::symlink_status(victim));
      if (was_directory && random() % 2 == 0) {
        Must(WriteFile(victim / "stray", ""));
        continue;
      }
      Must(RemoveTree(victim));
      if (was_directory) fs::create_symlink(outside, victim);
    }
  }
  EXPECT_THAT(Must(ListTree(outside)), ElementsAre(outside / "a"));
  EXPECT_EQ(Must(ReadFile(outside / "a")), "the worker's own");
}

TEST_F(InputTreeTest, FetchesAndLinksOnlyWhatIsNew) {
  TreeFiles files = {{"include/a/one.h", "one"}, {"include/b/two.h", "two"}, {"src/first.cc", "first"}};
  Must(Update(source_.PutTree(files)));
  // Linking a file again would change its ctime.
  const auto linked_at = [&] {
    struct stat info {};
    stat((root_ / "include/a/one.h").c_str(), &info);
    return std::pair(info.st_ctim.tv_sec, info.st_ctim.tv_nsec);
  };
  const auto before = linked_at();
  absl::SleepFor(absl::Milliseconds(20));
  source_.reads = 0;
  files.erase("src/first.cc");
  files["src/second.cc"] = "second";
  Must(Update(source_.PutTree(files)));
  EXPECT_EQ(OnDisk(), files);
  EXPECT_EQ(source_.reads, 3);
  EXPECT_EQ(linked_at(), before);
}

TEST_F(InputTreeTest, RefusesInputsThatAreMalformedOrTooMany) {
  for (const std::string& name :
       {std::string(".."), std::string("."), std::string(), std::string("a/b"), std::string("a\0b", 3)}) {
    bazel::Directory directory;
    directory.add_files()->set_name(name);
    EXPECT_TRUE(absl::IsInvalidArgument(Update(source_.Put(directory.SerializeAsString())))) << name;
  }
  EXPECT_THAT(Update(source_.PutTree({{"a", "->/"}, {"a/b", "x"}})).message(), HasSubstr("repeated"));
  EXPECT_THAT(Update(source_.PutTree({{"a", std::string(1001, 'x')}})).message(), HasSubstr("limit on disk"));
  EXPECT_THAT(Update(source_.Put("\xff")).message(), HasSubstr("malformed"));
  for (const auto& [children, levels, says] : {std::tuple{1, 201, "too deep"}, {2, 40, "too many names"}}) {
    bazel::Digest digest = source_.Put("");
    for (int level = 0; level < levels; ++level) {
      bazel::Directory directory;
      for (int child = 0; child < children; ++child) MemoryBlobs::AddChild(directory, std::to_string(child), digest);
      digest = source_.Put(directory.SerializeAsString());
    }
    EXPECT_THAT(Update(digest).message(), HasSubstr(says));
  }
}

TEST_F(InputTreeTest, AnOutputIsNeverReachedThroughALink) {
  const fs::path secret = directory_.Write("outside/secret", "the worker's own");
  Must(Update(source_.PutTree({{"link", "->" + secret.parent_path().string()}, {"file", "->" + secret.string()}})));
  for (const char* path : {"link/secret", "file", "../outside/secret", secret.c_str()})
    EXPECT_FALSE(tree_.OpenOutput(path).ok()) << path;
  EXPECT_FALSE(tree_.MakeParents("link/new/out").ok());
  EXPECT_FALSE(PathExists(directory_ / "outside/new"));
  Must(tree_.MakeParents("a/b/out"));
  Must(WriteFile(root_ / "a/b/out", "made"));
  EXPECT_EQ(Must(ReadAt(Must(tree_.OpenOutput("a/b/out")), 0, 9)), "made");
}

}  // namespace
}  // namespace wheelfarm
