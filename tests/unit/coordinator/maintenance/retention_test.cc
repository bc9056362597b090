#include "coordinator/maintenance/retention.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

using testing::IsEmpty;
using testing::Key;

TEST(RetentionTest, RemovesByAgeAndThenBySizeAndNeverWhatIsPinned) {
  constexpr absl::Duration kDay = absl::Hours(24);
  std::vector<v1::Wheel> wheels;
  for (const char* wheel :
       {"id: 'pinned' pinned: true use_time { seconds: 0 }", "id: 'old' use_time { seconds: 86400 }",
        "id: 'middle' use_time { seconds: 800000 }", "id: 'new' use_time { seconds: 860000 }",
        "id: 'yanked' state: YANKED use_time { seconds: 864000 }"}) {
    wheels.push_back(Proto<v1::Wheel>("state: PUBLISHED file { size_bytes: 100 }"));
    wheels.back().MergeFrom(Proto<v1::Wheel>(wheel));
  }
  const auto removed = [&](const Retention& retention) {
    return WheelsToRemove(wheels, retention, absl::UnixEpoch() + 10 * kDay);
  };
  EXPECT_THAT(removed({}), IsEmpty());
  EXPECT_THAT(removed({.wheels = 9 * kDay}), IsEmpty());
  EXPECT_THAT(removed({.wheels = 8 * kDay}), ElementsAre(Key("old")));
  EXPECT_THAT(removed({.wheels_bytes = 400}), ElementsAre(Key("yanked")));
  EXPECT_THAT(removed({.wheels = 8 * kDay, .wheels_bytes = 200}),
              ElementsAre(Key("middle"), Key("old"), Key("yanked")));
  EXPECT_THAT(removed({.wheels_bytes = 1}), ElementsAre(Key("middle"), Key("old"), Key("yanked")));
}

}  // namespace
}  // namespace wheelfarm
