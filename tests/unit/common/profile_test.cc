#include "common/machine/profile.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

std::string Pasted(const std::string& text) {
  const absl::StatusOr<v1::Machine> machine = ParseProfile(text, "it", ShippedCatalog());
  if (!machine.ok()) return std::string(machine.status().message());
  std::vector<std::string> words = {machine->platform(), absl::StrJoin(machine->cpu_features(), " "),
                                    machine->gpu_driver(), machine->python(), machine->glibc()};
  for (const v1::Gpu& gpu : machine->gpus()) words.push_back(gpu.capability());
  std::erase(words, "");
  return absl::StrJoin(words, " ");
}

TEST(ParseProfileTest, ReadsTheToolsOutputAsPeoplePasteIt) {
  const std::string smi = "| NVIDIA-SMI 470.57.02    Driver Version: 470.57.02    CUDA Version: 11.4     |\n";
  const struct {
    std::string text;
    const char* read;
  } cases[] = {
      {"flags\t\t: fpu vme avx fma4\nbugs\t\t: avx2\n", "avx"},
      {"Architektur: x86_64\r\n  Markierungen: fpu av\r\n     x2 f\r\n     ma\r\n", "linux-x86_64 avx2 fma"},
      {"Flags:\u00a0fpu\u00a0avx\n    fma\n$ python3 -V\nPython 3.10.4\nldd (Ubuntu GLIBC 2.35-0ubuntu3) 2.35\n",
       "avx fma 3.10 2.35"},
      {"Flags: fpu sse sse2\n", "none"},
      {"Architecture: aarch64\nFlags: fp asimd\n", "linux-aarch64"},
      {smi + "|   0  Tesla V100-SXM2...  On   | 00000000:00:1E.0 Off |    0 |\n"
             "|   1  NVIDIA A100-PCI...  Off  | 00000000:3B:00.0 Off |    0 |\n",
       "470.57.02 7.0 8.0"},
      {smi + "|   0  NVIDIA GeForce ...  Off  | 00000000:01:00.0  On | N/A |\n"
             "GPU 0: NVIDIA GeForce RTX 3090 (UUID: GPU-0a)\n",
       "470.57.02 8.6"},
      {"Driver Version    : 550.54\nGPU 00000000:01:00.0\n    Product Name   : NVIDIA L4\n", "550.54 8.9"},
      {"# Not GPU 0: at all\npython = \"3.9\"\n", "3.9"},
  };
  for (const auto& c : cases) EXPECT_EQ(Pasted(c.text), c.read) << c.text;
  EXPECT_THAT(Pasted(smi + "|   0  GeForce GTX 108...  Off  | 00000000:01:00.0  On |\n"), HasSubstr("nvidia-smi -L"));
  EXPECT_THAT(Pasted("Flags: fpu\nNVIDIA-SMI has failed because it couldn't communicate\n"), HasSubstr("lists no GPU"));
  EXPECT_THAT(Pasted("Architecture: x86_64\nCPU(s): 8\n"), HasSubstr("lacks lscpu's line of flags"));
  EXPECT_THAT(Pasted(absl::StrJoin(std::vector<std::string>(400'000, "a"), ".") + "=1"), HasSubstr("limit of 8 KiB"));
  EXPECT_THAT(Pasted(absl::StrJoin(std::vector<std::string>(4000, "a"), ".") + "=1"), HasSubstr("unknown key"));
  std::string many;
  for (int number = 0; number < 65; ++number) absl::StrAppend(&many, "GPU 0: T4-", number, " (UUID: GPU-0a)\n");
  EXPECT_THAT(Pasted(many), HasSubstr("over 64 GPUs"));
  EXPECT_THAT(Pasted("GPU 0: Some Future Card (UUID: GPU-0a)\n"), HasSubstr("wheelfarm probe"));
}

}  // namespace
}  // namespace wheelfarm
