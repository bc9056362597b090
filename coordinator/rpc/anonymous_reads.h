#pragma once

#include <absl/time/time.h>
#include <grpcpp/server_context.h>

#include <list>
#include <memory>
#include <string>

#include "common/base/mutex.h"

namespace wheelfarm {

// gRPC reports a message's size only once all of it is in memory. So the requests of callers without a token are read
// only a few at a time, and one for each address. A call that makes others wait for a second is cancelled. It is
// thread-safe.
class AnonymousReads {
 public:
  // The right to read. It must not outlive the call's context.
  using Slot = std::shared_ptr<void>;

  explicit AnonymousReads(std::size_t max_at_once) : max_at_once_(max_at_once) {}

  // Returns null if the caller has gone meanwhile.
  Slot Await(grpc::ServerContextBase& context, const std::string& address);

 private:
  struct Reader {
    grpc::ServerContextBase* context;
    std::string address;
    absl::Time start;
  };

  const std::size_t max_at_once_;
  Mutex mutex_;
  CondVar ended_;
  int64_t ended_count_ ABSL_GUARDED_BY(mutex_) = 0;
  // The oldest is first.
  std::list<Reader> readers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
