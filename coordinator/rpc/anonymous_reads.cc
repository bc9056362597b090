#include "coordinator/rpc/anonymous_reads.h"

#include <absl/algorithm/container.h>

#include "common/base/clock.h"

namespace wheelfarm {

AnonymousReads::Turn AnonymousReads::Await(grpc::ServerContextBase& context, const std::string& address) {
  constexpr absl::Duration kPatience = absl::Seconds(1);
  std::unique_lock lock(mutex_);
  while (true) {
    auto in_the_way = absl::c_find_if(readers_, [&](const Reader& reader) { return reader.address == address; });
    if (in_the_way == readers_.end() && readers_.size() < max_at_once_) break;
    if (in_the_way == readers_.end()) in_the_way = readers_.begin();
    if (SteadyNow() - in_the_way->start > kPatience) in_the_way->context->TryCancel();
    if (ended_.wait_for(lock, std::chrono::milliseconds(200)) == std::cv_status::timeout && context.IsCancelled())
      return nullptr;
  }
  const auto own = readers_.insert(readers_.end(), {&context, address, SteadyNow()});
  return {this, [this, own](void*) {
            const std::lock_guard ending(mutex_);
            readers_.erase(own);
            ended_.notify_all();
          }};
}

}  // namespace wheelfarm
