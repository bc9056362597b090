#pragma once

#include <grpcpp/support/server_callback.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "common/base/thread_pool.h"
#include "coordinator/rpc/service.h"

namespace wheelfarm {

// Answers each worker's Sync when there is news for it, or after the policy's interval. One thread serves them all, so
// a waiting worker costs no more than its connection. Thread-safe, and must outlive the server.
class SyncLongPoll {
 public:
  // Tells the dispatcher of a request. An error is the call's outcome.
  using Hearer = std::function<absl::Status(const CallContext&, const v1::SyncRequest&)>;

  SyncLongPoll(const Services& farm, Hearer hear);
  ~SyncLongPoll();

  // Serves one call. A worker whose call breaks is disconnected.
  Service::RawReactor* Begin(grpc::CallbackServerContext& context);

 private:
  class Call;

  void Post(std::function<void()> task);
  void Work();

  // These run on `thread_`. A worker has at most one call held.
  void Hold(Call& call);
  void Disconnect(const std::string& worker_id, int64_t serial);
  Call* Find(const std::string& worker_id, int64_t serial) const;
  void Answer(const std::string& worker_id, bool only_with_news);

  const Services& farm_;
  const Hearer hear_;
  Scheduler& scheduler_;
  const absl::Duration interval_;
  std::atomic<int64_t> last_serial_ = 0;
  // For the calls that may change jobs.
  ThreadPool changes_;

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
