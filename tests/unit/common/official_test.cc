// Whether the official wheel will do, and which release an open request gets.
#include "common/format/format_wheelhouse.h"
#include "tests/unit/common/plan_text.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

std::string OfficialVerdict(const char* flags) {
  const v1::PlanResponse plan = Must(ResolveFlags(flags));
  return absl::StrCat(plan.official().will_do() ? "will do\n" : "", plan.official().pip_command(), "\n",
                      absl::StrJoin(FormatOfficialWheel(plan.official()), "\n"));
}

TEST(OfficialTest, SaysExactlyWhyTheWheelDoesNotRun) {
  const std::pair<const char*, const char*> cases[] = {
      {"--tf 2.19 --isa westmere", "it needs avx"},
      {"--tf 1.5.1 --isa westmere", "it needs avx"},
      {"--tf 2.19 --caps 'RTX 5090'", "no code for a GPU of capability 12.0"},
      {"--tf 2.17 --caps 5.2", "no code for a GPU of capability 5.2"},
      {"--tf 2.21 --caps A100", "libcusolver.so.11"},
      {"--tf 2.16.1 --caps A100", "libcublas.so.12"},
      {"--tf 2.21 --glibc 2.17", "it needs glibc 2.27"},
      {"--tf 2.15 --python 3.12", "it is for Python 3.9, 3.10 or 3.11, not 3.12"}};
  for (const auto& [flags, reason] : cases) {
    EXPECT_THAT(OfficialVerdict(flags), testing::AllOf(HasSubstr("will not do"), HasSubstr(reason))) << flags;
    EXPECT_THAT(OfficialVerdict(flags), Not(HasSubstr("pip install"))) << flags;
  }
}

TEST(OfficialTest, GivesThePipLineAndWhatABuildWouldAdd) {
  const std::pair<const char*, const char*> cases[] = {
      {"--tf 2.19", "will do\npip install tensorflow==2.19.1"},
      {"--tf 1.5.0 --isa westmere", "will do\npip install tensorflow==1.5.0"},
      {"--tf 2.19 --caps A100", "will do\npip install 'tensorflow[and-cuda]==2.19.1'"},
      {"--tf 2.22 --caps 'GTX 1080'", "nvidia-cudnn-cu12==9.10.2.21"},
      {"--tf 2.8", "'protobuf<3.21'"},
      {"--tf 2.19 --isa avx2", "a build would add code for avx2"},
      {"--tf 2.15 --caps H100", "machine code for the GPU, in place of PTX"},
      {"--tf 1.15 --caps V100", "pip install tensorflow-gpu==1.15.5"},
      {"--tf 2.8 --caps A100", "the machine must have CUDA 11.2"}};
  for (const auto& [flags, words] : cases) EXPECT_THAT(OfficialVerdict(flags), HasSubstr(words)) << flags;
  for (const char* flags : {"--tf 2.15 --caps H100", "--tf 2.8 --caps A100", "--tf 2.19 --config monolithic"})
    EXPECT_FALSE(Must(ResolveFlags(flags)).official().will_do()) << flags;
  EXPECT_FALSE(Must(ResolveFlags("--sample")).has_official());
}

TEST(OfficialTest, TheCatalogKnowsTheWheelOfEverySeries) {
  const Catalog catalog = Must(Catalog::Load());
  for (const Release& release : catalog.ProjectOfPackage("tensorflow")->releases)
    EXPECT_TRUE(Must(ResolveFlags("--tf " + release.latest)).has_official()) << release.latest;
}

}  // namespace
}  // namespace wheelfarm
