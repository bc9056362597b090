#include "coordinator/rpc/reported_profile.h"

#include <algorithm>

#include "common/base/text.h"

namespace wheelfarm {
namespace {

using ProfileActions = google::protobuf::RepeatedPtrField<v1::BuildProfile::Action>;

constexpr int kMaxProfileActions = 10;
constexpr int kMaxProfileHelpers = 100;
// These leave room for what a worker sends, which is already shortened.
constexpr std::size_t kMaxProfileDescriptionBytes = 256;
constexpr std::size_t kMaxProfileNameBytes = 64;

int64_t BoundedProfileNumber(int64_t number) { return std::clamp<int64_t>(number, 0, int64_t{1} << 40); }

void CopyBoundedActions(const ProfileActions& reported, ProfileActions& actions) {
  for (int index = 0; index < std::min(reported.size(), kMaxProfileActions); ++index) {
    v1::BuildProfile::Action& action = *actions.Add();
    action.set_description(PrintableLine(reported[index].description(), kMaxProfileDescriptionBytes));
    action.set_duration_ms(BoundedProfileNumber(reported[index].duration_ms()));
  }
}

}  // namespace

v1::BuildProfile BoundedProfile(const v1::BuildProfile& reported) {
  v1::BuildProfile profile;
  profile.set_critical_path_ms(BoundedProfileNumber(reported.critical_path_ms()));
  CopyBoundedActions(reported.critical_path(), *profile.mutable_critical_path());
  CopyBoundedActions(reported.slowest_actions(), *profile.mutable_slowest_actions());
  profile.set_peak_memory_mb(BoundedProfileNumber(reported.peak_memory_mb()));
  for (int index = 0; index < std::min(reported.helpers_size(), kMaxProfileHelpers); ++index) {
    v1::BuildProfile::Helper& helper = *profile.add_helpers();
    helper.set_name(PrintableLine(reported.helpers(index).name(), kMaxProfileNameBytes));
    helper.set_actions(BoundedProfileNumber(reported.helpers(index).actions()));
    helper.set_busy_ms(BoundedProfileNumber(reported.helpers(index).busy_ms()));
  }
  profile.set_actions_failed_on_helpers(BoundedProfileNumber(reported.actions_failed_on_helpers()));
  return profile;
}

}  // namespace wheelfarm
