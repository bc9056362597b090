// usage: wheelfarm-simulation [COUNT [FIRST_SEED]]      one seed alone also prints what happens in it
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <mutex>

#include "common/base/parallel.h"
#include "tests/simulation/helping.h"
#include "tests/simulation/scenario.h"

namespace wheelfarm::simulation {
namespace {

constexpr int64_t kSeedsRunTwice = 10;
// In this many, each of these must have happened.
constexpr int64_t kSeedsForAllEvents = 100;
constexpr const char* kEvents[] = {"actions out of memory",
                                   "actions taken from their helpers",
                                   "actions that helpers ran",
                                   "actions that went back to their builds",
                                   "results of helpers in the shared cache",
                                   "attempts that ended cancelled",
                                   "attempts that ended handed back",
                                   "attempts that ended lost",
                                   "attempts that ended succeeded",
                                   "calls from a superseded attempt",
                                   "commits refused by a full disk",
                                   "kills within a call",
                                   "pieces of a log sent again",
                                   "reports repeated",
                                   "submissions JOINED",
                                   "wheels proven by a later attempt"};

// Ready for a signal handler.
thread_local std::string seed_in_words;

void NameTheSeed(int signal) {
  if (write(STDERR_FILENO, seed_in_words.data(), seed_in_words.size()) < 0) _exit(1);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

absl::Status RunSeeds(int64_t count, int64_t first, const fs::path& scratch, Tally& total) {
  std::mutex mutex;
  return ForEachInParallel(count, [&](std::size_t index) {
    const uint64_t seed = first + index;
    const std::string replay = absl::StrCat("; 'wheelfarm-simulation 1 ", seed, "' runs it again");
    seed_in_words = absl::StrCat("seed ", seed, " crashed", replay, "\n");
    try {
      const Outcome outcome = RunSeed(seed, scratch / std::to_string(seed));
      if (count > 1 && index < kSeedsRunTwice)
        Require(RunSeed(seed, scratch / std::to_string(seed)).history == outcome.history,
                "a second run went another way");
      const Tally helping = RunHelpingSeed(seed, scratch / std::to_string(seed));
      const std::lock_guard lock(mutex);
      for (const auto& [event, times] : helping) total[event] += times;
      for (const auto& [event, times] : outcome.tally) total[event] += times;
      return absl::OkStatus();
    } catch (const std::runtime_error& broken) {
      return absl::InternalError(absl::StrCat("seed ", seed, " failed: ", broken.what(), replay));
    }
  });
}

absl::Status Run(int64_t count, int64_t first) {
  // Nothing here depends on a real sync, and in memory it is ten times as quick.
  absl::StatusOr<ScratchDirectory> in_memory = ScratchDirectory::Create("/dev/shm");
  const ScratchDirectory scratch =
      Must(in_memory.ok() ? std::move(in_memory) : ScratchDirectory::Create(SystemTempDirectory()));
  Tally total;
  if (absl::Status status = RunSeeds(count, first, scratch.path(), total); !status.ok()) return status;
  for (const auto& [event, times] : total) std::cout << times << '\t' << event << '\n';
  for (const char* event : kEvents) {
    if (count >= kSeedsForAllEvents && total[event] == 0)
      return absl::InternalError(absl::StrCat("there were no ", event));
  }
  std::cout << count << " seeds passed\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace wheelfarm::simulation

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that is a failure too.
  int64_t count = 10'000;
  int64_t first = 1;
  if (argc > 3 || (argc > 1 && !absl::SimpleAtoi(argv[1], &count)) ||
      (argc > 2 && !absl::SimpleAtoi(argv[2], &first)) || count < 1) {
    std::cerr << "usage: wheelfarm-simulation [COUNT [FIRST_SEED]]\n";
    return 2;
  }
  spdlog::set_level(count == 1 ? spdlog::level::debug : spdlog::level::off);
  for (const int signal : {SIGSEGV, SIGABRT}) std::signal(signal, wheelfarm::simulation::NameTheSeed);
  const absl::Status status = wheelfarm::simulation::Run(count, first);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
