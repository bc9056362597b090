#include "cli/compare/compare.h"

#include <array>
#include <iostream>
#include <map>
#include <vector>

#include "cli/compare/wheel_timer.h"
#include "common/base/status.h"
#include "common/checks/speedup.h"

namespace wheelfarm {
namespace {

// These are defined in cli/scripts/time_wheel.py.
constexpr std::array kWorkloads = {"matmul", "convolution", "elementwise"};
constexpr int kProcessPairs = 6;
constexpr int kRoundsPerPair = 4;

// For each workload, the rounds of each pair of processes.
using RoundsByWorkload = std::map<std::string, std::vector<std::vector<TimingRound>>>;

absl::Status TimeProcessPair(const InstalledWheel& first, const InstalledWheel& second, const CancellationToken& stop,
                             RoundsByWorkload& rounds) {
  ASSIGN_OR_RETURN(WheelTimer first_timer, WheelTimer::Start(first, stop));
  ASSIGN_OR_RETURN(WheelTimer second_timer, WheelTimer::Start(second, stop));
  for (const char* workload : kWorkloads) {
    std::vector<TimingRound>& measured = rounds[workload].emplace_back();
    // Round 0 only warms up. The wheels alternate in going first, so that a drift in the CPU's speed favours neither.
    for (int number = 0; number <= kRoundsPerPair; ++number) {
      TimingRound round;
      for (const bool is_first : {number % 2 == 0, number % 2 != 0}) {
        ASSIGN_OR_RETURN((is_first ? round.first_seconds : round.second_seconds),
                         (is_first ? first_timer : second_timer).Time(workload));
      }
      if (number > 0) measured.push_back(round);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Comparison> CompareWheels(const fs::path& first_file, const fs::path& second_file,
                                             const std::string& python, const fs::path& scratch,
                                             const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  std::cerr << "installing both wheels\n";
  ASSIGN_OR_RETURN(const InstalledWheel first,
                   InstalledWheel::Install(first_file, python, scratch / "a", catalog, stop));
  ASSIGN_OR_RETURN(const InstalledWheel second,
                   InstalledWheel::Install(second_file, python, scratch / "b", catalog, stop));
  std::cerr << "timing them in turns\n";
  RoundsByWorkload rounds;
  for (int pair = 0; pair < kProcessPairs; ++pair) RETURN_IF_ERROR(TimeProcessPair(first, second, stop, rounds));
  v1::Comparison comparison;
  comparison.set_first(first.name);
  comparison.set_second(second.name);
  comparison.set_rounds(kProcessPairs * kRoundsPerPair);
  for (const char* workload : kWorkloads) *comparison.add_works() = CompareTimings(workload, rounds[workload]);
  comparison.set_verdict(OverallVerdict(comparison));
  return comparison;
}

}  // namespace wheelfarm
