// GPUs, CPUs and whole machines under the names that people and tools give them. The cases are model-labelled.
#include <absl/strings/str_join.h>

#include "common/base/config_file.h"
#include "common/base/process.h"
#include "common/catalog/gpu_names.h"
#include "common/machine/probe.h"
#include "common/machine/profile.h"
#include "common/request/request.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

using Texts = std::vector<std::string>;

// Returns the capabilities, or the error.
std::string ParsedCaps(const std::string& input) {
  v1::Request request;
  request.set_caps(input);
  const absl::StatusOr<ParsedRequest> parsed = ParseRequest(request, ShippedCatalog());
  if (!parsed.ok()) return std::string(parsed.status().message());
  return absl::StrJoin(parsed->caps, " ", [](std::string* out, const Capability& one) { *out += one.Dotted(); });
}

std::string ParsedIsa(const std::string& input) {
  v1::Request request;
  request.set_isa(input);
  const absl::StatusOr<ParsedRequest> parsed = ParseRequest(request, ShippedCatalog());
  return parsed.ok() ? absl::StrJoin(parsed->isa.value(), " ") : std::string(parsed.status().message());
}

// Returns the fields of the parsed machine, each after its name, or the error.
std::string ParsedMachine(const std::string& text) {
  const absl::StatusOr<v1::Machine> machine = ParseProfile(text, "it", ShippedCatalog());
  if (!machine.ok()) return std::string(machine.status().message());
  // Wheels can be judged for a machine with an unknown GPU. No request can be made for it, and its notes say why.
  if (!machine->gpus().empty() && machine->gpus(0).capability().empty()) {
    v1::Request request;
    *request.add_machines() = *machine;
    EXPECT_THAT(std::string(ParseRequest(request, ShippedCatalog()).status().message()),
                HasSubstr("does not tell the compute capability"));
    return absl::StrJoin(machine->notes(), "\n");
  }
  Texts parts;
  const auto add = [&](const char* kind, const std::string& value) {
    if (!value.empty()) parts.push_back(absl::StrCat(kind, " ", value));
  };
  add("platform", machine->platform());
  add("cpu", absl::StrJoin(machine->cpu_features(), " "));
  for (const v1::Gpu& gpu : machine->gpus()) add("gpu", gpu.capability());
  add("driver", machine->gpu_driver());
  add("python", machine->python());
  add("glibc", machine->glibc());
  return absl::StrJoin(parts, "; ");
}

std::string NotesOf(const std::string& text) {
  return absl::StrJoin(Must(ParseProfile(text, "it", ShippedCatalog())).notes(), "\n");
}

ConfigFile NameCases() { return Must(ConfigFile::Load(fs::path(WHEELFARM_TEST_DATA) / "names.toml")); }

TEST(NamesTest, AGpuIsKnownWhateverWordsSurroundIt) {
  const std::vector<ConfigFile> tables = NameCases().Tables("gpus");
  ASSERT_FALSE(tables.empty());
  for (const ConfigFile& table : tables) {
    for (const std::string& input : table.Texts("typed")) {
      if (table.Has("caps")) {
        EXPECT_EQ(ParsedCaps(input), table.Text("caps")) << input;
      } else {
        EXPECT_THAT(ParsedCaps(input), HasSubstr(table.RequiredText("error"))) << input;
      }
    }
  }
}

TEST(NamesTest, EveryCardMayMeanItsChipUnlessACommonCardHasItsName) {
  const GpuNames names = Must(GpuNames::Load(ShippedCatalog()));
  Texts outdone;
  for (const ConfigFile& chip : Must(ConfigFile::Load(DataDirectory() / "catalog/names/cards.toml")).Tables("chip")) {
    const GpuMeanings of_chip = names.Lookup(chip.Text("name"));
    ASSERT_EQ(of_chip.size(), 1) << chip.Text("name");
    for (const std::string& card : chip.Texts("cards")) {
      if (!names.Lookup("NVIDIA " + card).contains(of_chip.begin()->first))
        outdone.push_back(chip.Text("name") + " " + card);
    }
  }
  EXPECT_THAT(outdone, testing::UnorderedElementsAre("GF119 GeForce GT 710", "GK106 GeForce GTX 750",
                                                     "GK107 GeForce GT 1030", "GM206 GeForce GTX 750"));
}

TEST(NamesTest, ACpuIsKnownWhateverWordsSurroundIt) {
  const std::vector<ConfigFile> tables = NameCases().Tables("cpus");
  ASSERT_FALSE(tables.empty());
  for (const ConfigFile& table : tables) {
    ASSERT_THAT(ParsedIsa(table.Text("like", "none")), Not(HasSubstr("--isa")));
    for (const std::string& input : table.Texts("typed")) {
      if (table.Has("like")) {
        EXPECT_EQ(ParsedIsa(input), ParsedIsa(table.Text("like"))) << input;
      } else {
        EXPECT_THAT(ParsedIsa(input), HasSubstr(table.RequiredText("error"))) << input;
      }
    }
  }
}

TEST(NamesTest, TheTableOfModelsNamesOnlyCpusOfTheCatalog) {
  const ConfigFile file = Must(ConfigFile::Load(DataDirectory() / "catalog/names/cpus.toml"));
  for (const char* key : {"model", "without"}) {
    ASSERT_FALSE(file.Tables(key).empty());
    for (const ConfigFile& table : file.Tables(key))
      EXPECT_TRUE(ShippedCatalog().cpus.contains(table.Text("cpu"))) << table.Text("cpu");
  }
}

TEST(NamesTest, NoCpuHasAFeatureThatTheCompilersMarchLacks) {
  int compared = 0;
  for (const auto& [cpu, features] : ShippedCatalog().cpus) {
    const absl::StatusOr<ProcessOutput> options =
        RunAndCapture({"gcc", "-march=" + cpu, "-Q", "--help=target"}, absl::Seconds(30));
    if (absl::IsNotFound(options.status())) GTEST_SKIP() << "there is no gcc";
    if (Must(options).exit_status != 0 || absl::StrContains(options->text, "bad value")) continue;
    ++compared;
    for (const std::string& feature : ShippedCatalog().WithImpliedFeatures(features))
      EXPECT_FALSE(RE2::PartialMatch(options->text, " -m" + feature + R"(\s+\[disabled)")) << cpu << " " << feature;
  }
  EXPECT_GT(compared, 30);
}

TEST(NamesTest, APastedMachineIsReadAndItsNotesSayHow) {
  const std::vector<ConfigFile> tables = NameCases().Tables("machine");
  ASSERT_FALSE(tables.empty());
  for (const ConfigFile& table : tables) {
    const std::string text = table.RequiredText("text");
    SCOPED_TRACE(text);
    if (table.Has("error")) {
      EXPECT_THAT(ParsedMachine(text), HasSubstr(table.Text("error")));
      continue;
    }
    const std::string features = table.Has("cpu") ? ParsedIsa(table.Text("cpu")) : "";
    EXPECT_EQ(ParsedMachine(text), absl::StrReplaceAll(table.RequiredText("read"), {{"CPU", "cpu " + features}}));
    for (const std::string& note : table.Texts("notes")) EXPECT_THAT(NotesOf(text), HasSubstr(note));
  }
}

TEST(NamesTest, TheNotesQuoteNoLineThatWasNotRead) {
  EXPECT_EQ(NotesOf("TOKEN=secret\nPython 3.9.1\n\nmore\n\nand more\n"),
            "read: Python 3.9\nnot read: lines 1 and 4-6\n"
            "the text does not tell the CPU's features, any GPU of NVIDIA's or glibc");
}

TEST(MachineTest, GivesCpuFeaturesTheCompilersNames) {
  EXPECT_THAT(ParseCpuFeatures("vmx flags\t: avx2\nflags\t\t: fpu pni sse4_1 abm avx512_vnni\n", ShippedCatalog()),
              ElementsAre("avx512vnni", "lzcnt", "sse3", "sse4.1"));
}

}  // namespace
}  // namespace wheelfarm
