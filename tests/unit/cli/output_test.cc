#include <sstream>

#include "cli/output/format_farm.h"
#include "cli/output/format_plan.h"
#include "cli/output/log_printer.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(FormatBatchTest, ShowsVerdictsBeforeSubmissionAndJobsAfterIt) {
  EXPECT_EQ(FormatBatch(Proto<v1::Batch>("cells { title: '--tf 2.8' verdict: 'warn' reasons: 'old' }")),
            "VERDICT  CELL      NOTE\n"
            "warn     --tf 2.8  old\n"
            "1 cell, 1 with warnings\n");
  EXPECT_EQ(FormatBatch(Proto<v1::Batch>(R"(id: 3 state: RUNNING
                                            cells { title: 'a' job_id: 7 state: RUNNING }
                                            cells { title: 'b' verdict: 'refuse' reasons: 'why' })")),
            "JOB  STATE    CELL  NOTE\n"
            "7    running  a\n"
            "-    refused  b     why\n"
            "batch-3 running: 2 cells, 1 refused, 1 running\n");
}

TEST(FormatPlanTest, ShowsARefusalWithItsValidRangeAndNearestRequest) {
  EXPECT_EQ(FormatPlan(Proto<v1::PlanResponse>(R"(verdict: 'refuse' nearest {} nearest_flags: '--cuda 11.8'
                                                  conflicts { message: 'too old' flag: 'cuda' valid: '11.8' })")),
            "verdict   refuse\n"
            "conflict  too old\n"
            "            --cuda can be 11.8\n"
            "nearest   wheelfarm build --cuda 11.8\n");
}

TEST(FormatWorkerStatusTest, NamesTheJobsTheAbsenceAndTheHold) {
  const auto status = [](const char* text) { return FormatWorkerStatus(Proto<v1::Worker>(text)); };
  EXPECT_EQ(status("online: true"), "idle");
  EXPECT_EQ(status("online: true shares { job_id: 1 } shares { job_id: 2 }"), "running jobs 1 and 2");
  EXPECT_EQ(status("online: true hold { kind: DRAINED reason: 'new fan' }"), "idle, and drained: new fan");
  EXPECT_THAT(status("shares { job_id: 1 }"), testing::MatchesRegex("absent since [-0-9 :]+, with job 1"));
}

TEST(FormatSubmissionTest, OffersASlowerWheelOnlyWhileThereIsABuildToWaitFor) {
  auto response = Proto<v1::SubmitResponse>(R"(job { id: 4 } outcome: JOINED warnings { message: 'untested' }
                                               meanwhile { id: 'abc' caveats: 'no GPU check' })");
  EXPECT_THAT(FormatSubmission(response),
              testing::EndsWith(" (already under way)\n"
                                "meanwhile, this slower wheel runs there too (no GPU check): wheelfarm get abc\n"
                                "warning: untested\n"));
  response.set_outcome(v1::SubmitResponse::ALREADY_BUILT);
  EXPECT_THAT(FormatSubmission(response), testing::EndsWith(" (already in the store, so nothing is built)\n"));
}

TEST(FormatWheelRankingTest, EndsWithTheCommandThatInstallsOrBuildsAWheel) {
  EXPECT_EQ(FormatWheelRanking(Proto<v1::RankWheelsResponse>(R"(
                entries { wheel { id: 'a' filename: 'a.whl' pip_command: 'pip install a' } fitness { runs: true } }
                entries { wheel { id: 'b' filename: 'b.whl' } fitness { reasons: 'no AVX' } })")),
            "1.  a  a.whl\n"
            "no  b  b.whl\n"
            "         no AVX\n"
            "\n"
            "pip install a\n");
  EXPECT_EQ(FormatWheelRanking(Proto<v1::RankWheelsResponse>("plan { verdict: 'accept' flags: '--tf 2.8' }")),
            "none runs there; this builds one: wheelfarm build --tf 2.8\n");
}

TEST(FormatJobDetailsTest, PassesNoEscapeSequenceFromTheFarmToTheTerminal) {
  const std::string text = FormatJobDetails(Proto<v1::Job>(R"(
      id: 9 state: FAILED failure: 'bad\033[2J'
      attempts { number: 1 state: LOST worker_name: 'w\033[2J' } diagnosis { lines { text: '\033[2J' } })"));
  EXPECT_THAT(text, HasSubstr("failed: bad"));
  EXPECT_THAT(text, Not(HasSubstr("\033")));
}

// Each chunk is an attempt's number and some bytes of its log.
std::string PrintedLog(LogPrinter::Format format, const std::vector<std::pair<int, std::string>>& chunks) {
  std::ostringstream out;
  {
    LogPrinter printer(format, out);
    for (const auto& [attempt, data] : chunks) {
      v1::LogChunk chunk;
      chunk.set_attempt_number(attempt);
      chunk.set_data(data);
      Must(printer.Print(chunk));
    }
  }
  return out.str();
}

TEST(LogPrinterTest, PassesRawBytesThroughUnchanged) {
  EXPECT_EQ(PrintedLog(LogPrinter::Format::kRaw, {{1, "\033[31ma\r\n"}, {1, "\xff"}}), "\033[31ma\r\n\xff");
}

TEST(LogPrinterTest, JoinsChunksIntoLinesWithoutColoursOrControlCharacters) {
  EXPECT_EQ(PrintedLog(LogPrinter::Format::kText, {{1, "\033[3"}, {1, "1mred\033[0m\r\n\n\033[2Jend"}}),
            "red\n\n?[2Jend\n");
}

TEST(LogPrinterTest, EndsAnUnfinishedLineWhenTheNextAttemptBegins) {
  EXPECT_EQ(PrintedLog(LogPrinter::Format::kJson, {{1, "cut"}, {2, "again\n"}}),
            "{\"attempt_number\":1,\"text\":\"cut\"}\n{\"attempt_number\":2,\"text\":\"again\"}\n");
}

TEST(LogPrinterTest, CancelsWhenTheOutputCannotBeWritten) {
  std::ostream closed(nullptr);
  EXPECT_TRUE(absl::IsCancelled(LogPrinter(LogPrinter::Format::kRaw, closed).Print(Proto<v1::LogChunk>("data: 'a'"))));
}

}  // namespace
}  // namespace wheelfarm
