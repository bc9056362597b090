// What the dashboard is made from: history, events, log search, sessions and pasted machines.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>

#include <random>

#include "common/machine/profile.h"
#include "coordinator/auth/sessions.h"
#include "coordinator/db/build_records.h"
#include "coordinator/events/job_events.h"
#include "coordinator/storage/log_search.h"
#include "tests/unit/coordinator/scheduler_fixture.h"

namespace wheelfarm {
namespace {

class HistoryTest : public DispatcherTest {
 protected:
  void Build(const std::string& flags, absl::Duration time, int cached) {
    Must(Submit(OrderFor(flags)));
    const std::string attempt_id = Sync("a").attempt_id();
    now += time;
    AttemptEnd end{
        .state = v1::Attempt::SUCCEEDED,
        .progress = Proto<v1::Progress>(absl::StrCat("actions_cached: ", cached, " actions_run: ", 100 - cached))};
    end.wheel.set_id(attempt_id);
    end.wheel.set_filename(attempt_id);
    Must(scheduler->EndAttempt(attempt_id, end));
  }

  void Ask(const std::string& user) const {
    RecordReuse(*database, user, {Must(Submit(OrderFor("--sample"), false, user))}, now);
  }

  v1::History History() const { return Must(ReadHistory(*database, now)); }
};

TEST_F(HistoryTest, TheCacheSavesWhatTheLastColdBuildOfThatReleaseTookLonger) {
  Build("--sample", absl::Hours(5), 0);
  Build("--sample --bazel-flag --define=n=1", absl::Hours(1), 90);
  Build("--sample --bazel-flag --define=n=2", absl::Hours(2), 50);
  Build("--sample --cuda 13.0", absl::Hours(3), 50);  // It has no cold build to go by.
  const v1::History::Totals totals = History().all_time();
  EXPECT_EQ(totals.builds(), 4);
  EXPECT_EQ(totals.build_seconds(), 11 * 3600);
  EXPECT_EQ(totals.actions_cached(), 190);
  EXPECT_EQ(totals.seconds_saved_by_cache(), (4 + 3) * 3600);
}

TEST_F(HistoryTest, SharingSavesOneBuildForEachOtherPersonOnTheDayTheyAsk) {
  Build("--sample", absl::Hours(5), 0);
  now += absl::Hours(30 * 24);
  for (const char* user : {"ann", "bob", "bob", "cy"}) Ask(user);
  const v1::History history = History();
  EXPECT_EQ(history.all_time().seconds_saved_by_sharing(), 10 * 3600);
  EXPECT_EQ(history.days(29).totals().seconds_saved_by_sharing(), 10 * 3600);
  EXPECT_EQ(history.days(0).totals().builds(), 0);
  EXPECT_EQ(history.all_time().builds(), 1);
}

TEST(JobEventsTest, AReaderThatFallsTooFarBehindIsTold) {
  JobEvents events;
  for (int id = 1; id <= 6000; ++id) events.Add(Proto<v1::Job>(absl::StrCat("id: ", id)));
  EXPECT_FALSE(events.After(999).has_value());
  EXPECT_EQ(events.After(1000)->front().job_id(), 1001);
  EXPECT_TRUE(events.After(6000)->empty());
  EXPECT_FALSE(events.After(6001).has_value());
}

TEST(SessionsTest, OneEndsWithTimeOrWhenItsNameHasTooManyLaterOnes) {
  Sessions sessions;
  const absl::Time now = absl::UnixEpoch();
  const std::string ann = sessions.Start("ann", "a", now).cookie;
  const std::string bob = sessions.Start("bob", "b", now).cookie;
  for (int count = 0; count < 50; ++count) sessions.Start("bob", "b", now);
  EXPECT_FALSE(sessions.Find(bob, now).has_value());
  EXPECT_EQ(sessions.Find(ann, now)->token_sha256, "a");
  EXPECT_FALSE(sessions.Find(ann, now + Sessions::kLength).has_value());
}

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
    std::vector<int64_t> wanted;
    int64_t number = 0;
    for (const absl::string_view line : absl::StrSplit(log, '\n')) {
      if (++number; absl::StrContains(line, "needle")) wanted.push_back(number);
    }
    std::string packed;
    Must(Compress(Must(OpenFile(directory.Write("log", log), O_RDONLY)), [&](absl::string_view piece) {
      absl::StrAppend(&packed, piece);
      return absl::OkStatus();
    }));
    directory.Write("packed", packed);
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
    EXPECT_EQ(found, wanted) << "seed " << seed;
  }
}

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
