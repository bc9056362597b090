#include "worker/steps/output_reader.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(OutputReaderTest, ReadsBazelsCountsHoweverTheOutputIsCut) {
  const absl::string_view output =
      "[1,234 / 20,307] Compiling a.cc\r\nINFO: 20307 processes: 19000 remote cache hit, 7 internal, 1200 local, 100 "
      "worker.\n";
  for (std::size_t cut = 0; cut < output.size(); ++cut) {
    OutputReader reader;
    v1::Progress progress;
    reader.Read(output.substr(0, cut), progress);
    reader.Read(output.substr(cut), progress);
    EXPECT_EQ(progress.ShortDebugString(),
              "actions_done: 1234 actions_total: 20307 actions_cached: 19000 actions_run: 1300");
  }
}

TEST(OutputReaderTest, SummarizesAFailureByItsMostUsefulLine) {
  const struct {
    std::string output;
    const char* line;
  } cases[] = {
      {"ERROR: BUILD:3: Compiling failed\na.cc:9:2: error: no 'x'\nb.cc:1:1: error: later\nFAILED\n",
       "a.cc:9:2: error: no 'x'"},
      {"WARNING: 404\nERROR: no such package\nERROR: Analysis failed\nFAILED\n", "ERROR: no such package"},
      {"Traceback:\nImportError: libx.so\n\n", "ImportError: libx.so"},
      {std::string(1 << 20, 'x') + "\nno newline", "no newline"},
      {"", "it printed nothing"},
  };
  for (const auto& c : cases) {
    OutputReader reader;
    v1::Progress progress;
    reader.Read(c.output, progress);
    EXPECT_EQ(reader.ErrorSummary(), c.line);
  }
}

}  // namespace
}  // namespace wheelfarm
