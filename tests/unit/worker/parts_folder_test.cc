#include "worker/local_store/parts_folder.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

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

}  // namespace
}  // namespace wheelfarm
