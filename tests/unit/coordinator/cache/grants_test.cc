#include "coordinator/cache/grants.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(CacheGrantsTest, ReportsWhenTheOldestJobGrantWasAdded) {
  CacheGrants grants;
  grants.Add("person", {.name_space = "own"});
  EXPECT_FALSE(grants.OldestJobGrantTime());
  grants.Add("first", {.name_space = "gcc", .job_id = 1});
  const auto first = grants.OldestJobGrantTime();
  grants.Add("second", {.name_space = "gcc", .job_id = 2});
  grants.Add("first", {.name_space = "gcc", .job_id = 1});
  grants.Remove("unknown");
  EXPECT_EQ(grants.OldestJobGrantTime(), first);
  grants.Remove("first");
  EXPECT_FALSE(grants.Find("first"));
  EXPECT_GT(grants.OldestJobGrantTime(), first);
  grants.Remove("second");
  EXPECT_FALSE(grants.OldestJobGrantTime());
  EXPECT_EQ(grants.Find("person").value_or(CacheGrant{}).name_space, "own");
}

}  // namespace
}  // namespace wheelfarm
