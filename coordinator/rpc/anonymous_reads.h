#pragma once

#include <absl/time/time.h>
#include <grpcpp/server_context.h>

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <string>

namespace wheelfarm {

// gRPC tells a message's size only once all of it is in memory. So callers without a token take turns to be read: a few
// at a time, and one of each address. A call that keeps others waiting for a second is cut off. Thread-safe.
class AnonymousReads {
 public:
  // Ends with this object, which must not outlive the call's context.
  using Turn = std::shared_ptr<void>;

  explicit AnonymousReads(std::size_t max_at_once) : max_at_once_(max_at_once) {}

  // Null if the caller has gone meanwhile.
  Turn Await(grpc::ServerContextBase& context, const std::string& address);

 private:
  struct Reader {
    grpc::ServerContextBase* context;
    std::string address;
    absl::Time start;
  };

  const std::size_t max_at_once_;
  std::mutex mutex_;
  std::condition_variable ended_;
  // Oldest first.
  std::list<Reader> readers_;
};

}  // namespace wheelfarm
