// Timing two wheels against each other.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/timed_wheel.h"
#include "cli/user_files.h"
#include "common/base/json.h"
#include "common/base/status.h"
#include "common/checks/speedup.h"
#include "common/format/table.h"

namespace wheelfarm {
namespace {

constexpr std::array kWorks = {"matmul", "convolution", "elementwise"};
constexpr int kStarts = 6;
constexpr int kRoundsPerStart = 4;

using RoundsByWork = std::map<std::string, std::vector<std::vector<Round>>>;

absl::Status TimeOneStart(const InstalledWheel& first, const InstalledWheel& second, const CancellationToken& stop,
                          RoundsByWork& rounds) {
  ASSIGN_OR_RETURN(WheelTimer first_timer, WheelTimer::Start(first, stop));
  ASSIGN_OR_RETURN(WheelTimer second_timer, WheelTimer::Start(second, stop));
  for (const char* work : kWorks) {
    std::vector<Round>& taken = rounds[work].emplace_back();
    // The first round warms up. They take turns to go first, so that a drift in the machine's speed favours neither.
    for (int number = 0; number <= kRoundsPerStart; ++number) {
      Round round;
      for (const bool is_first : {number % 2 == 0, number % 2 != 0}) {
        ASSIGN_OR_RETURN((is_first ? round.first_seconds : round.second_seconds),
                         (is_first ? first_timer : second_timer).Time(work));
      }
      if (number > 0) taken.push_back(round);
    }
  }
  return absl::OkStatus();
}

std::string ComparisonText(const v1::Comparison& comparison) {
  std::vector<Row> rows = {{"WORK", "A", "B", "B'S SPEED", "QUARTILES", "VERDICT"}};
  const auto time = [](double seconds) { return absl::StrFormat("%.3f ms", 1000 * seconds); };
  for (const v1::Comparison::Work& work : comparison.works()) {
    rows.push_back({work.name(), time(work.first_seconds()), time(work.second_seconds()),
                    absl::StrFormat("%.2fx", work.speedup()),
                    absl::StrFormat("%.2f to %.2f", work.speedup_low(), work.speedup_high()), work.verdict()});
  }
  const std::string& verdict = comparison.verdict();
  return absl::StrCat(Table({{"A", comparison.first()}, {"B", comparison.second()}}), "\n", Table(rows), "\n",
                      verdict == kNoGain                         ? verdict
                      : verdict == kFaster || verdict == kSlower ? "B is " + verdict
                                                                 : "B is faster at some work and slower at other",
                      ", in ", comparison.rounds(), " interleaved rounds on this machine's CPU\n");
}

}  // namespace

absl::Status RunCompare(const Options& options, const UserSettings& settings, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const ScratchDirectory scratch, ScratchDirectory::Create(SystemTempDirectory()));
  ASSIGN_OR_RETURN(const fs::path first_file, FileOrFarmsWheel(options.subject, scratch.path(), settings, stop));
  ASSIGN_OR_RETURN(const fs::path second_file,
                   FileOrFarmsWheel(options.second_subject, scratch.path(), settings, stop));
  RETURN_IF_ERROR(CheckWheelFile(first_file));
  RETURN_IF_ERROR(CheckWheelFile(second_file));
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  std::cerr << "installing both wheels\n";
  ASSIGN_OR_RETURN(const InstalledWheel first,
                   InstalledWheel::Install(first_file, options.python, scratch.path() / "a", catalog, stop));
  ASSIGN_OR_RETURN(const InstalledWheel second,
                   InstalledWheel::Install(second_file, options.python, scratch.path() / "b", catalog, stop));
  std::cerr << "timing them in turns\n";
  RoundsByWork rounds;
  for (int start = 0; start < kStarts; ++start) RETURN_IF_ERROR(TimeOneStart(first, second, stop, rounds));
  v1::Comparison comparison;
  comparison.set_first(first.name);
  comparison.set_second(second.name);
  comparison.set_rounds(kStarts * kRoundsPerStart);
  for (const char* work : kWorks) *comparison.add_works() = CompareTimings(work, rounds[work]);
  comparison.set_verdict(OverallVerdict(comparison));
  std::cout << (options.json ? Json(comparison) : ComparisonText(comparison));
  return absl::OkStatus();
}

}  // namespace wheelfarm
