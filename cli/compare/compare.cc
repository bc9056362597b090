#include "cli/compare/compare.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <iostream>
#include <map>
#include <vector>

#include "cli/compare/wheel_timer.h"
#include "cli/python_tools/run.h"
#include "common/base/status.h"
#include "common/checks/speedup.h"
#include "common/wheel/wheel_file.h"

namespace wheelfarm {
namespace {

// These are defined in cli/scripts/time_wheel.py.
std::vector<const char*> WorkloadsOf(const CompareOptions& options) {
  if (!options.script.empty()) return {kScriptWorkload};
  return {"matmul", "convolution", "elementwise"};
}

constexpr int kProcessPairs = 6;
constexpr int kRoundsPerPair = 4;

// For each workload, the rounds of each pair of processes.
using RoundsByWorkload = std::map<std::string, std::vector<std::vector<TimingRound>>>;

absl::Status TimeProcessPair(const InstalledWheel& first, const InstalledWheel& second, const CompareOptions& options,
                             const CancellationToken& stop, RoundsByWorkload& rounds) {
  ASSIGN_OR_RETURN(WheelTimer first_timer, WheelTimer::Start(first, options.script, stop));
  ASSIGN_OR_RETURN(WheelTimer second_timer, WheelTimer::Start(second, options.script, stop));
  for (const char* workload : WorkloadsOf(options)) {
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

absl::StatusOr<fs::path> DownloadOfficialWheel(const fs::path& other, const CompareOptions& options,
                                               const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  ASSIGN_OR_RETURN(const WheelFile file, WheelFile::Open(other));
  const Project* project = catalog.ProjectOfPackage(file.info.package);
  const std::string package = project == nullptr ? file.info.package : project->package;
  // Anyone may have published a package under the name of the sample or of a fork.
  if (absl::c_none_of(catalog.official_wheels, [&](const OfficialWheels& known) { return known.package == package; }))
    return absl::InvalidArgumentError(package + " has no official wheel; name two wheels to compare");
  // Three signs exclude the farm's own builds of that release, if pip has one of the farm's indexes.
  const std::string requirement = absl::StrCat(package, "===", file.info.PublicVersion());
  std::cerr << "downloading the official " << package << ' ' << file.info.PublicVersion() << '\n';
  const fs::path directory = options.scratch / "official";
  ASSIGN_OR_RETURN(const fs::path python, CreateVenv(options.python, file.info.Python(), directory, stop));
  RETURN_IF_ERROR(WithContext(RunQuietly({python, "-m", "pip", "download", "--disable-pip-version-check", "--no-deps",
                                          "--only-binary=:all:", "--dest", directory / "files", requirement},
                                         directory, stop),
                              "pip cannot download the official wheel"));
  const std::vector<fs::path> files = ListOrEmpty(directory / "files");
  if (files.empty()) return absl::AbortedError("pip downloaded no official wheel");
  return files.front();
}

absl::StatusOr<v1::Comparison> CompareWheels(const fs::path& first_file, const fs::path& second_file,
                                             const CompareOptions& options, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  std::cerr << "installing both wheels\n";
  ASSIGN_OR_RETURN(const InstalledWheel first,
                   InstalledWheel::Install(first_file, options.python, options.scratch / "a", catalog, stop));
  ASSIGN_OR_RETURN(const InstalledWheel second,
                   InstalledWheel::Install(second_file, options.python, options.scratch / "b", catalog, stop));
  std::cerr << "timing them in turns\n";
  RoundsByWorkload rounds;
  for (int pair = 0; pair < kProcessPairs; ++pair)
    RETURN_IF_ERROR(TimeProcessPair(first, second, options, stop, rounds));
  v1::Comparison comparison;
  comparison.set_first(first.name);
  comparison.set_second(second.name);
  comparison.set_rounds(kProcessPairs * kRoundsPerPair);
  for (const char* workload : WorkloadsOf(options))
    *comparison.add_works() = CompareTimings(workload, rounds[workload]);
  comparison.set_verdict(OverallVerdict(comparison));
  return comparison;
}

}  // namespace wheelfarm
