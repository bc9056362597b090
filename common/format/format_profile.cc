#include "common/format/format_profile.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "common/base/clock.h"
#include "common/format/format.h"
#include "common/spec/step_times.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kHelpersShown = 5;

// Most actions take only seconds, so a short time has its tenths.
std::string FormatActionTime(absl::Duration time) {
  if (time >= absl::Seconds(10)) return FormatShortDuration(absl::ToInt64Seconds(time));
  return absl::StrFormat("%.1fs", absl::ToDoubleSeconds(time));
}

void AddActionLines(const google::protobuf::RepeatedPtrField<v1::BuildProfile::Action>& actions,
                    std::vector<std::string>& lines) {
  for (const v1::BuildProfile::Action& action : actions) {
    lines.push_back(
        absl::StrFormat("%-5s %s", FormatActionTime(absl::Milliseconds(action.duration_ms())), action.description()));
  }
}

std::vector<std::string> CriticalPathLines(const v1::BuildProfile& profile, absl::Duration build_time) {
  if (profile.critical_path_ms() <= 0) return {};
  std::vector<std::string> lines = {absl::StrCat(FormatActionTime(absl::Milliseconds(profile.critical_path_ms())),
                                                 " of the build step's ", FormatActionTime(build_time),
                                                 profile.critical_path().empty() ? "" : ", including")};
  AddActionLines(profile.critical_path(), lines);
  return lines;
}

std::vector<std::string> HelperLines(const v1::BuildProfile& profile, absl::Duration build_time) {
  std::vector<v1::BuildProfile::Helper> helpers(profile.helpers().begin(), profile.helpers().end());
  absl::c_stable_sort(helpers, [](const auto& a, const auto& b) { return a.busy_ms() > b.busy_ms(); });
  if (helpers.size() > kHelpersShown) {
    v1::BuildProfile::Helper& rest = helpers[kHelpersShown - 1];
    rest.set_name(absl::StrCat(helpers.size() - kHelpersShown + 1, " others"));
    for (; helpers.size() > kHelpersShown; helpers.pop_back()) {
      rest.set_actions(rest.actions() + helpers.back().actions());
      rest.set_busy_ms(rest.busy_ms() + helpers.back().busy_ms());
    }
  }
  std::vector<std::string> lines;
  for (const v1::BuildProfile::Helper& helper : helpers) {
    lines.push_back(absl::StrCat(helper.name(), ": ", FormatCount(helper.actions(), "action")));
    if (build_time <= absl::ZeroDuration()) continue;
    absl::StrAppendFormat(&lines.back(), ", %.1f cores busy on average",
                          absl::FDivDuration(absl::Milliseconds(helper.busy_ms()), build_time));
  }
  if (const int64_t failed = profile.actions_failed_on_helpers(); failed > 0)
    lines.push_back(FormatCount(failed, "action") + " failed on a helper, and ran again on the job's own worker");
  return lines;
}

}  // namespace

std::string FormatStepTimes(const v1::Progress& progress, absl::Duration elapsed) {
  std::vector<std::pair<std::string, absl::Duration>> totals;
  for (int index = 0; index < progress.steps_size(); ++index) {
    const std::string& name = progress.steps(index).name();
    auto total = absl::c_find_if(totals, [&](const auto& entry) { return entry.first == name; });
    if (total == totals.end()) total = totals.emplace(total, name, absl::ZeroDuration());
    total->second += SpanOfStep(progress, index, elapsed).length();
  }
  std::erase_if(totals, [](const auto& entry) { return entry.second < absl::Seconds(1); });
  return absl::StrJoin(totals, ", ", [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.first, " ", FormatShortDuration(absl::ToInt64Seconds(entry.second)));
  });
}

std::vector<ProfileTopic> FormatBuildProfile(const v1::Attempt& attempt) {
  const v1::BuildProfile& profile = attempt.profile();
  const absl::Duration elapsed = FromTimestamp(attempt.end_time()) - FromTimestamp(attempt.start_time());
  const absl::Duration build_time = SpanOfBuildStep(attempt.progress(), elapsed).value_or(StepSpan()).length();
  std::vector<ProfileTopic> topics = {{"critical path", CriticalPathLines(profile, build_time)}, {"slowest"}};
  AddActionLines(profile.slowest_actions(), topics.back().lines);
  if (profile.peak_memory_mb() > 0) topics.push_back({"peak memory", {FormatGigabytes(profile.peak_memory_mb())}});
  topics.push_back({"helpers", HelperLines(profile, build_time)});
  if (!profile.cache_miss_reason().empty()) topics.push_back({"cache misses", {profile.cache_miss_reason()}});
  std::erase_if(topics, [](const ProfileTopic& topic) { return topic.lines.empty(); });
  return topics;
}

}  // namespace wheelfarm
