#include <absl/strings/str_join.h>
#include <lz4.h>
#include <sys/mman.h>
#include <zip.h>
#include <zstd.h>

#include <random>

#include "common/base/process.h"
#include "common/http/ranges.h"
#include "common/inspect/compatibility.h"
#include "common/inspect/elf_file.h"
#include "common/inspect/fatbin.h"
#include "common/inspect/gpu_coverage.h"
#include "common/inspect/instructions.h"
#include "common/inspect/requirements.h"
#include "common/wheel/record.h"
#include "common/wheel/zip_layout.h"
#include "tests/fuzz/parsers.h"
#include "tests/unit/support.h"
#include "worker/verify/library_check.h"

namespace wheelfarm {
namespace {

template <typename Number>
void Put(std::string& bytes, std::size_t offset, Number number) {
  std::memcpy(bytes.data() + offset, &number, sizeof number);
}

std::string FatbinEntry(uint16_t kind, uint32_t capability, uint64_t payload = 4000, uint64_t flags = 0x11) {
  std::string entry(64 + payload, '\0');
  Put(entry, 0, kind);
  Put<uint32_t>(entry, 4, 64);
  Put(entry, 8, payload);
  Put(entry, 28, capability);
  Put(entry, 40, flags);
  return entry;
}

std::string Fatbin(const std::string& entries) {
  std::string header("\x50\xed\x55\xba\x01\x00\x10\x00        ", 16);
  Put<uint64_t>(header, 8, entries.size());
  return header + entries;
}

std::string SmallLibrary() {
  const TempDirectory directory;
  const fs::path source =
      directory.Write("a.cc", "#include <cstdio>\n#include <new>\nvoid* F() { std::puts(\"\"); return new int; }");
  EXPECT_EQ(Must(RunAndCapture(
                     {"g++", "-shared", "-fPIC", "-s", "-Wl,-z,noseparate-code,-z,max-page-size=16,-soname,liba.so.1",
                      source, "-o", directory / "a.so"},
                     absl::Minutes(1)))
                .exit_status,
            0);
  return Must(ReadFile(directory / "a.so"));
}

std::string SmallZip() {
  const TempDirectory directory;
  zip_t* archive = zip_open((directory / "a.zip").c_str(), ZIP_CREATE, nullptr);
  for (const char* name : {"a/one.py", "a/two.py", "b"})
    zip_file_add(archive, name, zip_source_buffer(archive, name, 1, 0), 0);
  EXPECT_EQ(zip_close(archive), 0);
  return Must(ReadFile(directory / "a.zip"));
}

TEST(FatbinTest, GroupsContainersByTargetsAndKeepsSuffixes) {
  const std::string usual = Fatbin(FatbinEntry(1, 120) + FatbinEntry(2, 120) + FatbinEntry(2, 75) + FatbinEntry(8, 1));
  const auto groups =
      Must(FindGpuCode(".nv_fatbin", usual + std::string(8, '\0') + usual + Fatbin(FatbinEntry(2, 90, 4000, 0x100011)) +
                                         Fatbin(FatbinEntry(2, 75, 800))));
  ASSERT_EQ(groups.size(), 3U);
  EXPECT_THAT(groups[0].targets(), ElementsAre("sm_75", "sm_120", "compute_120"));
  EXPECT_EQ(groups[0].containers(), 2);
  EXPECT_THAT(groups[1].targets(), ElementsAre("sm_90a"));
  EXPECT_TRUE(groups[2].empty() && !groups[1].empty());
}

TEST(FatbinTest, PtxCountsForWhatItsOwnTextTargets) {
  const std::string ptx = "//\n// .target sm_50\n.version 8.3\n.target sm_90a\n" + std::string(9000, ';');
  std::string lz4(4000, '\0');
  std::string zstd(4000, '\0');
  LZ4_compress_default(ptx.data(), lz4.data(), static_cast<int>(ptx.size()), 4000);
  ZSTD_compress(zstd.data(), zstd.size(), ptx.data(), ptx.size(), 1);
  for (const auto& [payload, flags] : {std::pair{ptx, 0x11}, {lz4, 0x2011}, {zstd, 0x8011}}) {
    const std::string entry = FatbinEntry(1, 90, payload.size(), flags).replace(64, payload.size(), payload);
    const std::vector<v1::GpuCode> groups = Must(FindGpuCode(".rodata", Fatbin(FatbinEntry(2, 89) + entry)));
    EXPECT_THAT(groups.at(0).targets(), ElementsAre("sm_89", "compute_90a"));
    EXPECT_EQ(GpuCoverage({groups.begin(), groups.end()}, {120}).Use(), v1::Fitness::NONE);
    EXPECT_EQ(GpuCoverage({groups.begin(), groups.end()}, {90}).Use(), v1::Fitness::PTX);
  }
}

TEST(LibraryCheckTest, ALibraryAndItsPartsMustHaveSomeCodeForEachGpu) {
  const TempDirectory directory;
  const fs::path library = directory.Write("libcudnn.so.9", "no GPU code");
  directory.Write("libcublas.so.12", Fatbin(FatbinEntry(2, 60)));
  const auto spec = Proto<v1::Spec>(R"(caps: ["sm_61", "compute_86"])");
  EXPECT_TRUE(ValidateLibraryGpuCode(library, spec).ok());
  directory.Write("libcudnn_ops.so.9", Fatbin(FatbinEntry(2, 75) + FatbinEntry(2, 80)));
  EXPECT_THAT(ValidateLibraryGpuCode(library, spec).message(),
              HasSubstr("no code for capability 6.1, only sm_75, sm_80"));
  directory.Write("libcudnn_cnn.so.9", Fatbin(FatbinEntry(2, 60)));
  EXPECT_TRUE(ValidateLibraryGpuCode(library, spec).ok());
}

TEST(FatbinTest, AFalseStartIsPassedOverInDataAndRefusedInTheFatbinSection) {
  const std::string good = Fatbin(FatbinEntry(2, 86));
  const std::string bytes = Fatbin(FatbinEntry(2, 75) + "x") + good;
  EXPECT_THAT(Must(FindGpuCode(".rodata", bytes)).at(0).targets(), ElementsAre("sm_86"));
  EXPECT_THAT(FindGpuCode(".nv_fatbin", bytes).status().ToString(), HasSubstr("malformed at byte 0"));
  EXPECT_FALSE(FindGpuCode(".nv_fatbin", "x" + good.substr(1)).ok());
  EXPECT_FALSE(FindGpuCode(".nv_fatbin", good.substr(0, good.size() - 1)).ok());
}

TEST(FatbinTest, ManyFalseStartsWithLongRunsOfEntriesAreRefusedRatherThanWalked) {
  constexpr std::size_t kCount = 2000;
  std::string bytes;
  for (std::size_t left = kCount; left > 0; --left) {
    std::string entry = FatbinEntry(8, 0, 16);
    entry.replace(64, 16, Fatbin(""));
    Put<uint64_t>(entry, 72, 80 * (left - 1) + 1);
    bytes += entry;
  }
  EXPECT_FALSE(FindGpuCode(".rodata", bytes + "x").ok());
}

TEST(GpuCoverageTest, FollowsNvidiasRulesForEachKindOfCode) {
  const struct {
    const char* code;
    int gpu;
    v1::Fitness::GpuUse use;
  } cases[] = {
      {"gpu_code { targets: 'sm_80' containers: 1 }", 89, v1::Fitness::MACHINE_CODE},
      {"gpu_code { targets: 'sm_86' containers: 1 }", 80, v1::Fitness::NONE},
      {"gpu_code { targets: 'sm_100' containers: 1 }", 120, v1::Fitness::NONE},
      {"gpu_code { targets: 'compute_86' containers: 1 }", 120, v1::Fitness::PTX},
      {"gpu_code { targets: 'compute_86' containers: 1 }", 80, v1::Fitness::NONE},
      {"gpu_code { targets: ['sm_100a', 'compute_100a'] containers: 1 }", 103, v1::Fitness::NONE},
      {"gpu_code { targets: 'sm_100f' containers: 1 }", 103, v1::Fitness::MACHINE_CODE},
      {"gpu_code { targets: 'compute_100f' containers: 1 }", 120, v1::Fitness::NONE},
      {"gpu_code { targets: 'sm_75' containers: 1 } gpu_code { targets: 'sm_86' containers: 4 }", 86,
       v1::Fitness::NONE},
      {"gpu_code { targets: 'sm_75' containers: 1 } gpu_code { targets: 'sm_86' containers: 40 }", 86,
       v1::Fitness::MACHINE_CODE},
      {"gpu_code { targets: 'sm_90a' containers: 9 } gpu_code { targets: 'sm_86' containers: 1 }", 86,
       v1::Fitness::MACHINE_CODE},
      {"gpu_code { targets: 'sm_86' containers: 1 empty: true } gpu_code { targets: 'compute_86' containers: 1 }", 90,
       v1::Fitness::PTX},
      {"", 86, v1::Fitness::NONE},
  };
  for (const auto& c : cases)
    EXPECT_EQ(GpuCoverage(Proto<v1::Requirements>(c.code).gpu_code(), {c.gpu}).Use(), c.use)
        << c.code << " on " << c.gpu;
}

TEST(InstructionsTest, TellsEachSetFromTheOthers) {
  // addps; vaddps ymm; vpaddd ymm; vfmadd231ps; vaddps zmm; and an add, which is no vector instruction.
  const std::string code =
      "\x0f\x58\xc1\xc5\xfc\x58\xc1\xc5\xfd\xfe\xc1\xc4\xe2\x7d\xb8\xc1\x62\xf1\x7c\x48\x58\xc1\x01\xc8";
  EXPECT_EQ(Must(CountInstructions({code, code.substr(0, 3)}, CancellationToken())).ShortDebugString(),
            "sse: 2 avx: 1 avx2: 1 fma: 1 avx512: 1");
}

TEST(ElfTest, ReadsWhatALibraryNeedsWithOrWithoutItsSections) {
  std::string library = SmallLibrary();
  for (const bool has_sections : {true, false}) {
    if (!has_sections) library.replace(40, 8, 8, '\0').replace(60, 4, 4, '\0');
    const v1::Binary binary = Must(InspectElf(library, CancellationToken()));
    EXPECT_EQ(binary.soname(), "liba.so.1");
    EXPECT_THAT(binary.needed(), ElementsAre("libstdc++.so.6", "libc.so.6"));
    EXPECT_EQ(binary.glibc() + " " + binary.glibcxx(), "2.2.5 3.4");
  }
}

TEST(RequirementsTest, TheDriverCudaAndWhatTheWheelCarriesAreNotLacking) {
  const v1::Requirements needs = RequirementsOf(Proto<v1::Inspection>(R"(
      binaries { path: "t/include/libnccl.so.2" architecture: "x86-64" glibc: "2.3.4"
                 gpu_code { targets: "sm_35" containers: 9 } }
      binaries { path: "t/_main.so" architecture: "x86-64" glibc: "2.17" gpu_code { targets: "sm_61" containers: 2 }
                 needed: ["libcuda.so.1", "libcudart.so.9.0", "libnccl.so.2", "libt.so.1", "libm.so.6", "libgomp.so.1"] }
      binaries { path: "t/libt.so.1.8" soname: "libt.so.1" architecture: "x86-64" glibc: "2.3" })"),
                                                "", ShippedCatalog());
  EXPECT_THAT(needs.lacking_libraries(), ElementsAre("libgomp.so.1"));
  EXPECT_THAT(needs.cuda_libraries(), ElementsAre("libcudart.so.9.0"));
  EXPECT_TRUE(needs.links_driver());
  EXPECT_EQ(needs.cuda() + " " + needs.glibc(), "9.0 2.17");
  EXPECT_THAT(AllTargets(needs.gpu_code()), ElementsAre("sm_61"));
}

TEST(CompatibilityTest, NamesEachReasonWhyAWheelWillNotRun) {
  const auto wheel = Proto<v1::Requirements>(R"(
      platform: "linux-x86_64" python: "3.10" glibc: "2.28" glibcxx: "3.4.29" isa: ["avx", "avx2"] cuda: "11.8"
      gpu_code { targets: ["sm_75", "compute_75"] containers: 3 })");
  const auto good = Proto<v1::Machine>(R"(python: "3.10.4" glibc: "2.28" glibcxx: "3.4.30" gpu_driver: "470.82")");
  const struct {
    const char* machine;
    const char* reason;
  } cases[] = {
      {"cpu_features: 'haswell' gpus { name: 'Tesla T4' }", ""},
      {"python: '3.1'", "it needs Python 3.10, and the machine has 3.1"},
      {"glibc: '2.27'", "it needs glibc 2.28, and the machine has 2.27"},
      {"glibcxx: '3.4.25'", "it needs a libstdc++ with GLIBCXX_3.4.29, and the machine has 3.4.25"},
      {"cpu_features: 'sandybridge'", "it needs avx2, which the CPU lacks"},
      {"gpus { capability: '6.1' }", "it has no code for a GPU of capability 6.1, only sm_75, compute_75"},
      {"gpus { capability: '8.6' }", "its CUDA 11.8 PTX needs driver 520.61.05, and the machine has 470.82"},
      {"gpus { capability: '7.5' } gpu_driver: '440.33'",
       "its CUDA 11.8 needs driver 450.80.02, and the machine has 440.33"},
      {"platform: 'linux-aarch64'", "it is for linux-x86_64, and the machine is linux-aarch64"},
  };
  for (const auto& c : cases) {
    v1::Machine machine = good;
    machine.MergeFrom(Proto<v1::Machine>(c.machine));
    const v1::Fitness fitness = Must(CompatibilityChecker::For(machine, ShippedCatalog())).Check(wheel);
    EXPECT_EQ(absl::StrJoin(fitness.reasons(), "; "), c.reason);
    EXPECT_EQ(fitness.runs(), fitness.reasons().empty());
  }
}

TEST(RecordTest, ReadsRowsAsToolsWriteThem) {
  const auto rows = Must(ParseRecord(
      "\"a,\"\"b\",sha256=x,1\r\n\nc,d.py,sha256=ungWv48Bz-pBQUDeXa4iI7ADYaOWF3qctBD_YfIAFa0=,3\nRECORD,,"));
  EXPECT_THAT(rows, ElementsAre(testing::Key("RECORD"), testing::Key("a,\"b"), testing::Key("c,d.py")));
  for (const std::string text : {"abc", "abd"}) {
    RecordChecker file(rows.at("c,d.py"));
    file.Add(text);
    EXPECT_EQ(file.Finish().ok(), text == "abc");
  }
  EXPECT_THAT(ParseRecord("a,,\nb\n").status().ToString(), HasSubstr("line 2"));
}

TEST(RangeTest, TakesTheThreeFormsAndIgnoresTheRest) {
  const auto range = [](const char* header) {
    const std::optional<ByteRange> parsed = ParseRange(header, 100);
    return parsed ? absl::StrCat(parsed->offset, "+", parsed->size) : "whole";
  };
  for (const auto& [header, answer] : std::map<const char*, std::string>{{"bytes=0-0", "0+1"},
                                                                         {"bytes=10-", "10+90"},
                                                                         {"bytes=-30", "70+30"},
                                                                         {"bytes=-300", "0+100"},
                                                                         {"bytes=90-99999999999999999999", "90+10"},
                                                                         {"bytes=100-", "100+0"},
                                                                         {"bytes=-0", "100+0"},
                                                                         {"bytes=5-4", "whole"},
                                                                         {"bytes=1-2,4-5", "whole"},
                                                                         {"bytes=-", "whole"},
                                                                         {"", "whole"}}) {
    EXPECT_EQ(range(header), answer) << header;
  }
}

TEST(ParsersTest, RefuseAFileThatIsCutAnywhere) {
  const std::string zip = SmallZip();
  const std::string library = SmallLibrary();
  Must(CheckZipLayout(zip));
  for (std::size_t size = 0; size < zip.size(); ++size) ASSERT_FALSE(CheckZipLayout(zip.substr(0, size)).ok()) << size;
  for (std::size_t size = 0; size < library.size(); ++size)
    ASSERT_FALSE(InspectElf(library.substr(0, size), CancellationToken()).ok()) << size;
}

// Each input ends at a page that cannot be read, so a parser that runs over it crashes.
TEST(ParsersTest, SurviveSeededMutations) {
  constexpr std::size_t kRoom = 1 << 16;
  char* const room =
      static_cast<char*>(mmap(nullptr, 2 * kRoom, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(room + kRoom, kRoom, PROT_NONE), 0);
  std::mt19937 random(1);
  for (const std::string& seed : {SmallZip(), SmallLibrary(), Fatbin(FatbinEntry(2, 86, 8) + FatbinEntry(1, 86, 8)),
                                  std::string("a.py,sha256=AAAA,3\n\"b,c\",,\n"), std::string("bytes=10-20")}) {
    std::map<bool, int> taken;
    for (int round = 0; round < 4000; ++round) {
      std::string bytes = seed;
      for (auto changes = random() % 4; changes-- > 0;) {
        const std::size_t place = random() % bytes.size();
        const std::size_t length = std::min<std::size_t>(1 << (random() % 4), bytes.size() - place);
        const std::array<char, 4> values = {0, -1, 0x7f, static_cast<char>(random())};
        bytes.replace(place, length, length, values.at(random() % values.size()));
      }
      if (random() % 8 == 0) bytes.resize(random() % bytes.size());
      char* const start = room + kRoom - bytes.size();
      bytes.copy(start, bytes.size());
      ++taken[FeedParsers({start, bytes.size()}) > 0];
    }
    EXPECT_GT(taken[true], 400);
    EXPECT_GT(taken[false], 400);
  }
  munmap(room, 2 * kRoom);
}

}  // namespace
}  // namespace wheelfarm
