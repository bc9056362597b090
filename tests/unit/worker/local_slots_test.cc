#include "worker/execution_relay/local_slots.h"

#include "tests/unit/support.h"
#include "worker/execution_relay/execution_relay.h"

namespace wheelfarm {
namespace {

using Ticket = LocalSlots::Ticket;

bool HasSlot(const Ticket& ticket) { return ticket.granted().cancelled(); }

TEST(LocalSlotsTest, AFreedSlotGoesToTheOldestActionThatNoHelperRuns) {
  LocalSlots slots(1);
  EXPECT_TRUE(HasSlot(Ticket(slots, "first")));
  Ticket helped(slots, "helped");
  const Ticket older(slots, "older");
  const Ticket newer(slots, "newer");
  helped.SetOnHelper(true);
  slots.Release("a link, which had no slot");
  EXPECT_FALSE(HasSlot(older));
  slots.Release("first");
  EXPECT_THAT((std::vector{HasSlot(helped), HasSlot(older), HasSlot(newer)}), ElementsAre(false, true, false));
  EXPECT_EQ(slots.CountOnHelpers(), 1);

  // An action that failed on its helper counts against the slots too.
  helped.Claim();
  slots.Release("older");
  EXPECT_FALSE(HasSlot(newer));
  slots.Release("helped");
  EXPECT_TRUE(HasSlot(newer));
}

TEST(LocalSlotsTest, ACompileThatStoresNoResultDoesNotStopTheBuild) {
  LocalSlots slots(1);
  const Ticket silent(slots, "silent");
  Ticket next(slots, "next");
  const Ticket last(slots, "last");
  auto wait = [&, now = absl::UnixEpoch()]() mutable {
    slots.Tick(now);
    slots.Tick(now += LocalSlots::kStallTimeout);
  };
  next.SetOnHelper(true);
  wait();
  EXPECT_FALSE(HasSlot(last));
  next.SetOnHelper(false);
  wait();
  EXPECT_TRUE(HasSlot(next));
  EXPECT_FALSE(HasSlot(last));
  slots.Close();
  EXPECT_TRUE(HasSlot(last));
}

TEST(LocalSlotsTest, AnActionComesBackFromAHelperThatTakesFarLongerThanAnyOther) {
  LocalSlots slots(1);
  const auto at = [&](int minutes) { slots.Tick(absl::UnixEpoch() + absl::Minutes(minutes)); };
  at(0);
  const Ticket local(slots, "local");
  Ticket stuck(slots, "stuck");
  stuck.SetOnHelper(true);
  {
    Ticket slow(slots, "slow");
    slow.SetOnHelper(true);
    slots.Release("local");
    at(5);
  }
  at(19);
  EXPECT_FALSE(HasSlot(stuck));
  at(20);
  EXPECT_TRUE(HasSlot(stuck));
}

TEST(JobsWithHelpersTest, KeepsSpareActionsWithinBazelsMemory) {
  EXPECT_EQ(JobsWithHelpers(1, 1, 16'000), 4);
  EXPECT_EQ(JobsWithHelpers(16, 144, 64'000), 240);
  EXPECT_EQ(JobsWithHelpers(8, 5000, 16'000), 500);
  EXPECT_EQ(JobsWithHelpers(64, 5000, 256'000), 1000);
}

}  // namespace
}  // namespace wheelfarm
