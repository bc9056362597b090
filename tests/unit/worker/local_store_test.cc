#include "worker/local_store/local_store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(LocalStoreTest, EvictsTheLeastRecentlyUsedAndNothingThatIsHeld) {
  const TempDirectory directory;
  const LocalStore store(directory / "store");
  const auto put = [&](const std::string& name, int64_t used) {
    LocalStore::Item item = Must(store.Put(Sha256Hex(name), directory.Write(name, std::string(1 << 20, 'x'))));
    const std::array<timespec, 2> times = {{{used, 0}, {used, 0}}};
    futimens(item.pin.get(), times.data());
    return item;
  };
  const LocalStore::Item held = put("held", 100);
  put("old", 200);
  put("taken", 300);
  put("new", 400);
  EXPECT_TRUE(store.Acquire(Sha256Hex("taken")));
  EXPECT_THAT(store.Evict(3, absl::InfinitePast()).digests,
              ElementsAre(Sha256Hex("taken"), Sha256Hex("new"), held.digest));
  EXPECT_THAT(store.Evict(3, absl::FromUnixSeconds(500)).digests, ElementsAre(Sha256Hex("taken"), held.digest));
  EXPECT_FALSE(store.Acquire(Sha256Hex("new")));
}

}  // namespace
}  // namespace wheelfarm
