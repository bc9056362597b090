#include "coordinator/rpc/anonymous_reads.h"

#include <absl/algorithm/container.h>

#include "common/base/clock.h"

namespace wheelfarm {

AnonymousReads::Slot AnonymousReads::Await(grpc::ServerContextBase& context, const std::string& address) {
  constexpr absl::Duration kMaxHoldTime = absl::Seconds(1);
  const MutexLock lock(mutex_);
  while (true) {
    auto blocker = absl::c_find_if(readers_, [&](const Reader& reader) { return reader.address == address; });
    if (blocker == readers_.end() && readers_.size() < max_at_once_) break;
    if (blocker == readers_.end()) blocker = readers_.begin();
    if (SteadyNow() - blocker->start > kMaxHoldTime) blocker->context->TryCancel();
    const int64_t seen = ended_count_;
    const auto has_one_ended = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return ended_count_ != seen; };
    if (!ended_.Wait(mutex_, has_one_ended, absl::Milliseconds(200)) && context.IsCancelled()) return nullptr;
  }
  const auto own = readers_.insert(readers_.end(), {&context, address, SteadyNow()});
  return {this, [this, own](void*) {
            const MutexLock ending(mutex_);
            readers_.erase(own);
            ++ended_count_;
            ended_.NotifyAll();
          }};
}

}  // namespace wheelfarm
