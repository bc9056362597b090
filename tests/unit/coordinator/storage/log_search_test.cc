#include "coordinator/storage/log_search.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>

#include <random>

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

std::string RandomLog(std::mt19937& random) {
  std::string log;
  for (int line = 0; line < 4000; ++line) {
    log.append(line == 2000 ? 1'300'000 + random() % 300'000 : random() % 300, '.');
    absl::StrAppend(&log, random() % 8 == 0 || line == 2000 ? "NeEdLe needle" : "", line == 3999 ? "needle" : "\n");
  }
  return log;
}

TEST(SearchLogTest, FindsWhatAPlainSearchDoesAcrossPiecesPagesAndLongLines) {
  const TempDirectory directory;
  for (int seed = 0; seed < 4; ++seed) {
    std::mt19937 random(seed);
    const std::string log = RandomLog(random);
    std::vector<int64_t> expected;
    int64_t number = 0;
    for (const absl::string_view line : absl::StrSplit(log, '\n')) {
      if (++number; absl::StrContains(line, "needle")) expected.push_back(number);
    }
    std::string archive;
    Must(CompressLog(Must(OpenFile(directory.Write("log", log), O_RDONLY)), [&](absl::string_view piece) {
      absl::StrAppend(&archive, piece);
      return absl::OkStatus();
    }));
    directory.Write("packed", archive);
    std::vector<int64_t> found;
    v1::LogMatches page;
    do {
      LogReader reader = seed % 2 == 0 ? Must(LogReader::OfPlainFile(Must(OpenFile(directory / "log", O_RDONLY))))
                                       : Must(LogReader::OfArchive(Must(OpenFile(directory / "packed", O_RDONLY))));
      page = Must(SearchLog(reader, "NEEDLE", page.next_offset(), absl::OkStatus));
      for (const v1::LogMatches::Line& line : page.lines()) {
        found.push_back(line.number());
        EXPECT_THAT(line.text(), HasSubstr("needle"));
        EXPECT_TRUE(line.offset() == 0 || line.number() == 2001 || log[line.offset() - 1] == '\n');
      }
    } while (page.next_offset() != 0);
    EXPECT_EQ(found, expected) << "seed " << seed;
  }
}

}  // namespace
}  // namespace wheelfarm
