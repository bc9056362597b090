#include "common/checks/speedup.h"

#include <absl/algorithm/container.h>

namespace wheelfarm {
namespace {

constexpr double kMinGain = 1.05;
constexpr double kMinGainInEach = 1.02;

double Quantile(std::vector<double> values, double part) {
  absl::c_sort(values);
  const double position = part * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  const double above = values[std::min(below + 1, values.size() - 1)];
  return values[below] + (position - static_cast<double>(below)) * (above - values[below]);
}

}  // namespace

v1::Comparison::Work CompareTimings(const std::string& name, const std::vector<std::vector<TimingRound>>& runs) {
  std::vector<double> firsts;
  std::vector<double> seconds;
  std::vector<double> ratios;
  std::vector<double> medians;
  for (const std::vector<TimingRound>& rounds : runs) {
    for (const TimingRound& round : rounds) {
      firsts.push_back(round.first_seconds);
      seconds.push_back(round.second_seconds);
      ratios.push_back(round.first_seconds / round.second_seconds);
    }
    medians.push_back(Quantile({ratios.end() - std::ssize(rounds), ratios.end()}, 0.5));
  }
  v1::Comparison::Work work;
  work.set_name(name);
  work.set_first_seconds(Quantile(firsts, 0.5));
  work.set_second_seconds(Quantile(seconds, 0.5));
  work.set_speedup(Quantile(ratios, 0.5));
  work.set_speedup_low(Quantile(ratios, 0.25));
  work.set_speedup_high(Quantile(ratios, 0.75));
  const auto is_gain = [](double median, double quartile, double worst_run) {
    return median > kMinGain && quartile > kMinGainInEach && worst_run > kMinGainInEach;
  };
  work.set_verdict(is_gain(work.speedup(), work.speedup_low(), Quantile(medians, 0))                ? kFaster
                   : is_gain(1 / work.speedup(), 1 / work.speedup_high(), 1 / Quantile(medians, 1)) ? kSlower
                                                                                                    : kNoGain);
  return work;
}

std::string OverallVerdict(const v1::Comparison& comparison) {
  const auto any_is = [&](const char* verdict) {
    return absl::c_any_of(comparison.works(), [&](const auto& work) { return work.verdict() == verdict; });
  };
  if (any_is(kFaster)) return any_is(kSlower) ? "mixed" : kFaster;
  return any_is(kSlower) ? kSlower : kNoGain;
}

}  // namespace wheelfarm
