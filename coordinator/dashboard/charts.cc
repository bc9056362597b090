#include "coordinator/dashboard/charts.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <optional>

#include "coordinator/dashboard/views.h"

namespace wheelfarm {
namespace {

using Totals = v1::History::Totals;

struct Measure {
  const char* title;
  const char* meaning;
  // Nothing for a day without builds.
  std::optional<double> (*of)(const Totals&);
  std::string (*in_words)(double);
  // The top of the axis; 0 for the highest bar.
  double top;
};

std::optional<double> Ratio(int64_t part, int64_t whole) {
  return whole == 0 ? std::nullopt : std::optional(static_cast<double>(part) / static_cast<double>(whole));
}

std::optional<double> MeanBuildTime(const Totals& totals) { return Ratio(totals.build_seconds(), totals.builds()); }

std::optional<double> CacheHits(const Totals& totals) {
  return Ratio(totals.actions_cached(), totals.actions_cached() + totals.actions_run());
}

std::optional<double> TimeSaved(const Totals& totals) {
  const int64_t saved = totals.seconds_saved_by_cache() + totals.seconds_saved_by_sharing();
  return Ratio(saved, saved > 0 || totals.builds() > 0 ? 1 : 0);
}

std::string FormatSeconds(double seconds) {
  if (seconds < 120) return absl::StrFormat("%.0f s", seconds);
  return seconds < 3600 ? absl::StrFormat("%.0f min", seconds / 60) : absl::StrFormat("%.1f h", seconds / 3600);
}

std::string FormatShare(double share) { return absl::StrFormat("%.0f%%", 100 * share); }

constexpr Measure kMeasures[] = {
    {"Build time", "for a wheel, on average", MeanBuildTime, FormatSeconds, 0},
    {"Cache hits", "of Bazel's actions", CacheHits, FormatShare, 1},
    {"Hours saved", "by the cache and by sharing", TimeSaved, FormatSeconds, 0},
};

std::string DayName(const v1::History::Day& day) {
  return absl::FormatTime("%b %e", FromTimestamp(day.start_time()), absl::UTCTimeZone());
}

View Chart(const Measure& measure, const v1::History& history) {
  double top = measure.top;
  for (const v1::History::Day& day : history.days()) top = std::max(top, measure.of(day.totals()).value_or(0));
  Views bars;
  for (int index = 0; index < history.days_size(); ++index) {
    const std::optional<double> value = measure.of(history.days(index).totals());
    if (!value) continue;
    const double height = std::max(0.02, top > 0 ? *value / top : 0);  // A day of nought is not a day without builds.
    bars.push_back({{"x", Percent(index, history.days_size())},
                    {"width", Percent(0.78, history.days_size())},
                    {"y", Percent(1 - height, 1)},
                    {"height", Percent(height, 1)},
                    {"label", absl::StrCat(DayName(history.days(index)), ": ", measure.in_words(*value))}});
  }
  const std::optional<double> overall = measure.of(history.all_time());
  return {{"name", measure.title},
          {"figure", overall ? measure.in_words(*overall) : ""},
          {"meaning", measure.meaning},
          {"axis", bars.empty() ? "" : measure.in_words(top)},
          {"bars", bars},
          {"first_day", DayName(history.days(0))}};
}

}  // namespace

Views Charts(const v1::History& history) {
  Views charts;
  for (const Measure& measure : kMeasures) charts.push_back(Chart(measure, history));
  return charts;
}

}  // namespace wheelfarm
