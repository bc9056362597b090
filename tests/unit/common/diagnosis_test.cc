#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <sys/resource.h>

#include <future>
#include <random>

#include "common/base/config_file.h"
#include "common/base/text.h"
#include "common/diagnosis/diagnoser.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

using namespace std::string_literals;

constexpr char kKilled[] = "gcc: fatal error: Killed signal terminated program cc1plus";

const DiagnosisRules& ShippedRules() {
  static const DiagnosisRules kRules = Must(DiagnosisRules::Load());
  return kRules;
}

Diagnosis Diagnose(absl::string_view log, std::size_t piece_bytes = 1 << 16,
                   const DiagnosisRules& rules = ShippedRules()) {
  Diagnoser diagnoser(rules);
  for (std::size_t at = 0; at < log.size(); at += piece_bytes) diagnoser.Read(log.substr(at, piece_bytes));
  return diagnoser.Finish();
}

std::string CauseAndRetry(const Diagnosis& diagnosis) { return diagnosis.cause + " " + diagnosis.retry; }

std::vector<std::string> NumberedLines(const Diagnosis& diagnosis) {
  std::vector<std::string> lines;
  lines.reserve(diagnosis.lines.size());
  for (const DecidingLine& line : diagnosis.lines) lines.push_back(absl::StrCat(line.number, ": ", line.text));
  return lines;
}

struct LogCase {
  std::string name;
  std::string log;
  std::string verdict;
  std::string says;
  int64_t line;  // 0 for any.
};

std::vector<LogCase> LogCorpus() {
  std::vector<LogCase> cases;
  const auto verdict = [](const ConfigFile& table) {
    return table.RequiredText("cause") + " " + table.RequiredText("retry");
  };
  for (const char* name : {"reports.toml", "judgement.toml", "wordings.toml", "running.toml"}) {
    const ConfigFile file = Must(ConfigFile::Load(fs::path(WHEELFARM_TEST_DATA) / "failures" / name));
    for (const ConfigFile& table : file.Tables("case")) {
      cases.push_back({table.RequiredText("name"), table.RequiredText("log"), verdict(table), table.Text("says"),
                       table.Integer("line", 0, 1, 100)});
    }
    for (const ConfigFile& table : file.Tables("wordings")) {
      const std::vector<std::string> lines = absl::StrSplit(table.RequiredText("lines"), '\n', absl::SkipEmpty());
      for (const std::string& line : lines) cases.push_back({line, line, verdict(table), "", 1});
    }
    Must(file.Finish());
  }
  return cases;
}

std::string AroundEachLine(const std::string& log, const std::string& before, const std::string& after) {
  std::string result;
  for (const absl::string_view line : absl::StrSplit(log, '\n')) absl::StrAppend(&result, before, line, after, "\n");
  return result;
}

int64_t PeakMemoryMb() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss / 1024;
}

TEST(DiagnosisTest, ExplainsEveryLogOfTheCorpus) {
  for (const LogCase& c : LogCorpus()) {
    SCOPED_TRACE(c.name);
    const Diagnosis diagnosis = Diagnose(c.log);
    EXPECT_EQ(CauseAndRetry(diagnosis), c.verdict);
    EXPECT_THAT(diagnosis.summary + " " + diagnosis.fix, HasSubstr(c.says));
    ASSERT_FALSE(diagnosis.lines.empty());
    EXPECT_EQ(diagnosis.lines.front().number, c.line == 0 ? diagnosis.lines.front().number : c.line);
    for (const DecidingLine& line : diagnosis.lines) EXPECT_THAT(PrintableLine(c.log), HasSubstr(line.text));
  }
}

TEST(DiagnosisTest, SeesThroughWhatTerminalsAndCiServicesAdd) {
  const std::pair<std::string, std::string> decorations[] = {
      {"", "\r"},
      {"\x1b[1m\x1b[31m", "\x1b[0m\x1b(B\x1b[K"},
      {"[3 / 9] Compiling a.cc\r\x1b[1A\x1b[K", ""},
      {"[3 / 9] Compiling a.cc\x1b[1G", ""},
      {"\x1b]8;;https://gcc.example/\a", "\x1b]8;;\x1b\\"},
      {"\0\0"s, "\0"s},
      {"2025-03-01T10:20:30.1234567Z ", ""},
      {"linux\tBuild the wheel\t2025-03-01T10:20:30.1234567Z ", ""},
      {"[2025-03-01T10:20:30.123Z] #14 815.2 ", ""},
      {"(10:20:30) ", ""},
      {"python3-tensorflow> ", ""},
      {"builder-1  | ", ""},
  };
  for (const LogCase& c : LogCorpus()) {
    for (const auto& [before, after] : decorations) {
      EXPECT_EQ(CauseAndRetry(Diagnose(AroundEachLine(c.log, before, after))), c.verdict) << before << c.name;
    }
  }
}

TEST(DiagnosisTest, GivesTheSameAnswerWhereverThePiecesAreCut) {
  for (const LogCase& c : LogCorpus()) {
    const std::string log = "\xef\xbb\xbf" + AroundEachLine(c.log, "\x1b[31m", "\x1b[0m\r");
    for (const int size : {1, 2, 7})
      EXPECT_EQ(NumberedLines(Diagnose(log, size)), NumberedLines(Diagnose(c.log))) << c.name;
  }
}

TEST(DiagnosisTest, ReadsUtf16InEitherByteOrder) {
  std::string little;
  std::string big;
  for (const char16_t unit :
       std::u16string(u"\ufeffok \U0001F343\r\ncollect2: fatal error: cannot find \u2018ld\u2019")) {
    little += {static_cast<char>(unit), static_cast<char>(unit >> 8)};
    big += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  }
  for (const std::string& log : {little, big}) {
    for (const int size : {1, 3, 1000}) {
      EXPECT_THAT(NumberedLines(Diagnose(log, size)),
                  ElementsAre("2: collect2: fatal error: cannot find \u2018ld\u2019"));
    }
  }
}

TEST(DiagnosisTest, NumbersLinesAsGrepDoes) {
  EXPECT_THAT(NumberedLines(Diagnose("a\r\n\nb\rc\rKilled\rd\n")), ElementsAre("3: Killed"));
}

TEST(DiagnosisTest, CopesWithLogsTooShortToHaveAnEncoding) {
  EXPECT_EQ(CauseAndRetry(Diagnose("")), "unknown no");
  EXPECT_THAT(NumberedLines(Diagnose(" \n\n")), ElementsAre());
  EXPECT_THAT(NumberedLines(Diagnose("x")), ElementsAre("1: x"));
}

TEST(DiagnosisTest, FindsAndShowsAMessageAnywhereInALongLine) {
  constexpr std::size_t kSeam = LineSplitter::kWindowBytes;
  for (const std::size_t offset : {std::size_t{1}, kSeam - 30, kSeam - 1000, kSeam, 5 * kSeam}) {
    const Diagnosis diagnosis = Diagnose(std::string(offset, '\xff') + kKilled + " " + std::string(2 * kSeam, 'x'));
    EXPECT_EQ(diagnosis.cause, "out-of-memory");
    ASSERT_EQ(diagnosis.lines.size(), 1);
    EXPECT_THAT(diagnosis.lines.front().text, HasSubstr(kKilled));
    EXPECT_LE(diagnosis.lines.front().text.size(), 400);
  }
}

TEST(DiagnosisTest, KeepsBothEndsOfALongMatch) {
  const Diagnosis diagnosis =
      Diagnose("Error downloading [https://a.example/b.zip] to /" + std::string(900, 'o') + ": Read timed out");
  EXPECT_THAT(NumberedLines(diagnosis),
              ElementsAre(testing::MatchesRegex("1: Error downloading .*o\\.\\.\\.o+: Read timed out")));
}

TEST(DiagnosisTest, IgnoresTheWholeOfALongWarning) {
  EXPECT_EQ(Diagnose("WARNING: " + std::string(3 * LineSplitter::kWindowBytes, 'x') + kKilled).cause, "unknown");
}

TEST(DiagnosisTest, ShowsPrintableTextForRandomBytes) {
  std::mt19937 random(7);
  std::string log(1 << 20, '\0');
  for (char& c : log) c = static_cast<char>(random());
  const Diagnosis diagnosis = Diagnose(log + "x");
  EXPECT_EQ(diagnosis.cause, "unknown");
  ASSERT_EQ(diagnosis.lines.size(), 1);
  EXPECT_EQ(diagnosis.lines.front().text, PrintableLine(diagnosis.lines.front().text));
}

TEST(DiagnosisTest, UsesLittleMemoryForAHugeLog) {
  Diagnoser diagnoser(ShippedRules());
  const std::string endless_line(1 << 20, 'x');
  const int64_t before_mb = PeakMemoryMb();
  for (int i = 0; i < 128; ++i) diagnoser.Read(endless_line);
  for (int i = 0; i < 100'000; ++i) diagnoser.Read(absl::StrCat("\n", i, kKilled));
  EXPECT_EQ(diagnoser.Finish().lines.size(), 4);
  EXPECT_LT(PeakMemoryMb() - before_mb, 64);
}

TEST(DiagnosisTest, SharesRulesBetweenThreads) {
  const auto run = [] {
    for (const LogCase& c : LogCorpus()) EXPECT_EQ(CauseAndRetry(Diagnose(c.log)), c.verdict);
  };
  const std::future<void> other = std::async(std::launch::async, run);
  run();
}

TEST(DiagnosisRulesTest, TakesAnAdministratorsRulesCausesAndNoise) {
  const TempDirectory directory;
  const DiagnosisRules rules = Must(DiagnosisRules::Load({directory.Write("lab.toml", R"(
      causes = ["stale-mount"]
      noise = ['^monitor: ']
      [[rule]]
      cause = "stale-mount"
      retry = "elsewhere"
      rank = 99
      match = ['%{error}(?P<path>\S+): Stale file handle']
      summary = "{path} went away."
      fix = "Ask {person|the administrator}.")")}));
  const Diagnosis diagnosis = Diagnose(kKilled + "\nld: error: /nfs/a.o: Stale file handle"s, 100, rules);
  EXPECT_EQ(CauseAndRetry(diagnosis), "stale-mount elsewhere");
  EXPECT_EQ(diagnosis.summary + " " + diagnosis.fix, "/nfs/a.o went away. Ask the administrator.");
  EXPECT_EQ(Diagnose("monitor: No space left on device", 100, rules).cause, "unknown");
}

TEST(DiagnosisRulesTest, NamesTheFileAndLineOfAMistake) {
  const std::string good = "[[rule]]\ncause = 'disk-full'\nretry = 'no'\nmatch = 'full'\nsummary = 'S'\nfix = 'F'\n";
  const struct {
    const char* from;
    const char* to;
    const char* error;
  } cases[] = {
      {"disk-full", "disc-full", "line 2: cause must be listed"},
      {"'no'", "'never'", "line 3: retry must be one of same, fewer-jobs, elsewhere, no"},
      {"'full'", "'(full'", "line 4: match '(full' is not an RE2 pattern"},
      {"'full'", "'full|'", "line 4: match 'full|' matches empty text"},
      {"'full'", "'%{fuul}'", "line 4: match '%{fuul}' names a term"},
      {"match = 'full'\n", "", "line 1: match is missing"},
      {"'S'", "'{disk}'", "line 5: summary uses {disk}"},
      {"fix", "fixx", "line 6: unknown key 'fixx'"},
      {"[[rule]]", "[[rule", "line 1: "},
  };
  const TempDirectory directory;
  for (const auto& c : cases) {
    const fs::path path = directory.Write("lab.toml", absl::StrReplaceAll(good, {{c.from, c.to}}));
    const absl::Status status = DiagnosisRules::Load({path}).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << c.error;
    EXPECT_THAT(std::string(status.message()), HasSubstr(path.string() + ", " + c.error));
  }
  EXPECT_TRUE(absl::IsInvalidArgument(DiagnosisRules::Load({directory / "absent.toml"}).status()));
}

}  // namespace
}  // namespace wheelfarm
