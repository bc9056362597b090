#include "coordinator/events/job_events.h"

#include <absl/strings/str_cat.h>

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(JobEventsTest, AReaderThatFallsTooFarBehindIsTold) {
  JobEvents events;
  for (int id = 1; id <= 6000; ++id) events.OnJobChanged(Proto<v1::Job>(absl::StrCat("id: ", id)));
  EXPECT_FALSE(events.After(999).has_value());
  EXPECT_EQ(events.After(1000)->front().job_id(), 1001);
  EXPECT_TRUE(events.After(6000)->empty());
  EXPECT_FALSE(events.After(6001).has_value());
}

}  // namespace
}  // namespace wheelfarm
