#pragma once

#include <grpcpp/support/server_callback.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "coordinator/rpc/serving.h"

namespace wheelfarm {

// Answers each worker's Sync when there is news for it, or after the policy's interval. One thread serves them all, so
// a waiting worker costs no more than its connection. Thread-safe, and must outlive the server.
class HeldSyncs {
 public:
  HeldSyncs(Dispatcher& dispatcher, absl::Duration interval);
  ~HeldSyncs();

  // Takes over a call that the dispatcher has heard. A worker whose call breaks is disconnected.
  grpc::ServerUnaryReactor* Hold(Visit visit, const v1::SyncRequest& request, v1::SyncResponse& response);

 private:
  class Call;

  void Post(std::function<void()> task);
  void Work();

  // These run on `thread_`. A worker has at most one call held.
  void Begin(Call& call);
  Call* Find(const std::string& worker_id, int64_t serial) const;
  void Answer(const std::string& worker_id, bool only_with_news);

  Dispatcher& dispatcher_;
  const absl::Duration interval_;
  std::atomic<int64_t> last_serial_ = 0;

  std::mutex mutex_;  // Guards the tasks.
  std::deque<std::function<void()>> tasks_;
  std::condition_variable posted_;

  struct Deadline {
    std::chrono::steady_clock::time_point time;
    std::string worker_id;
    int64_t serial;
  };
  // These three belong to `thread_`.
  bool is_ending_ = false;
  std::map<std::string, Call*> calls_;
  std::deque<Deadline> deadlines_;
  std::thread thread_;
};

}  // namespace wheelfarm
