// The files here have the shapes that TensorFlow's configure writes in each era.
#include "common/recipe/configure.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

std::string Compared(const std::string& flags, const std::string& bazelrc) {
  const ResolvedToolchain toolchain{
      .gcc = "/usr/bin/gcc", .real_gcc = "/usr/bin/gcc-9", .clang = "/llvm/clang", .cuda = "/cuda"};
  return std::string(CompareConfiguration(bazelrc, JobTemplateFor(flags).spec, toolchain).message());
}

constexpr const char* kRequest18 = "--tf 1.8 --caps 5.0 --feature gcp=off,hdfs=off,s3=off,kafka=off";
constexpr const char* kWritten18 = R"(build --action_env PYTHON_BIN_PATH="/build/python/bin/python"
build --define with_jemalloc=true
build:gcp --define with_gcp_support=true
build:xla --define with_xla_support=true
build --action_env TF_NEED_CUDA="1"
build --action_env TF_CUDA_VERSION="9.0"
build --action_env TF_CUDNN_VERSION="7"
build --action_env TF_NCCL_VERSION="1"
build --action_env TF_CUDA_COMPUTE_CAPABILITIES="5.0"
build --action_env GCC_HOST_COMPILER_PATH="/usr/bin/gcc"
build --config=cuda
build:opt --copt=-Wno-sign-compare
)";

constexpr const char* kWritten115 = R"(build --action_env PYTHON_BIN_PATH="/build/python/bin/python"
build:xla --define with_xla_support=true
build --config=xla
build:None --define with_mpi_support=true
build --config=None
)";

constexpr const char* kWritten219 = R"(build --action_env PYTHON_BIN_PATH="/usr/bin/python3"
build:cuda --repo_env HERMETIC_CUDA_VERSION="12.5.1"
build:cuda --repo_env HERMETIC_CUDA_COMPUTE_CAPABILITIES="sm_89,compute_89"
build --config=cuda_clang
build --action_env CLANG_CUDA_COMPILER_PATH="/llvm/clang"
build --config=cuda_clang
)";

TEST(CompareConfigurationTest, PassesWhatEachEraWritesForItsSpec) {
  EXPECT_EQ(Compared(kRequest18, kWritten18), "");
  EXPECT_EQ(Compared(kRequest18, absl::StrReplaceAll(kWritten18, {{"/usr/bin/gcc", "/usr/bin/gcc-9"}})), "");
  EXPECT_EQ(Compared("--tf 1.15 --feature mpi", kWritten115), "");
  EXPECT_EQ(Compared("--tf 2.19 --caps 8.9", absl::StrReplaceAll(kWritten219, {{"/usr/bin/python3", ""}})), "");
}

TEST(CompareConfigurationTest, NamesEveryDifference) {
  const struct {
    const char* from;
    const char* to;
    const char* says;
  } cases[] = {
      {"\"5.0\"", "\"3.5,5.2\"", "TF_CUDA_COMPUTE_CAPABILITIES is '3.5,5.2' instead of '5.0'"},
      {"\"9.0\"", "\"8.0\"", "TF_CUDA_VERSION is '8.0' instead of '9.0'"},
      {"\"7\"", "\"6\"", "TF_CUDNN_VERSION is '6'"},
      {"/build/python/bin", "/usr/bin", "PYTHON_BIN_PATH is '/usr/bin/python'"},
      {"/usr/bin/gcc", "/usr/bin/gcc-12", "GCC_HOST_COMPILER_PATH is '/usr/bin/gcc-12'"},
      {"build --config=cuda\n", "", "--config=cuda is missing"},
      {"config=cuda", "config=cuda_clang", "--config=cuda_clang is there"},
      {"build:gcp", "build", "--define=with_gcp_support=true is there"},
      {"build --define with_jem", "build:jemalloc --define with_jem", "--define=with_jemalloc=true is missing"},
  };
  for (const auto& c : cases)
    EXPECT_THAT(Compared(kRequest18, absl::StrReplaceAll(kWritten18, {{c.from, c.to}})), HasSubstr(c.says));
  EXPECT_THAT(Compared("--tf 1.15 --feature xla=off", kWritten115),
              testing::AllOf(HasSubstr("with_xla_support=true is there"), HasSubstr("with_mpi_support=true is there")));
  EXPECT_THAT(Compared("--tf 2.19", kWritten219), HasSubstr("--config=cuda is there"));
  EXPECT_THAT(Compared("--tf 2.8", ""), HasSubstr("PYTHON_BIN_PATH is missing"));
}

}  // namespace
}  // namespace wheelfarm
