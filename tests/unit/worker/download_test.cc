#include "worker/toolchain/download.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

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

}  // namespace
}  // namespace wheelfarm
