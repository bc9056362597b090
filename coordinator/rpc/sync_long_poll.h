#pragma once

#include <grpcpp/support/server_callback.h>

#include <deque>
#include <functional>
#include <map>
#include <thread>

#include "common/base/mutex.h"
#include "common/base/parallel.h"
#include "coordinator/execution/helper_pool.h"
#include "coordinator/rpc/service.h"
#include "coordinator/scheduler/scheduler.h"

namespace wheelfarm {

// Answers each worker's Sync when its assignments change, or after `interval`. One thread serves them all, so a waiting
// worker costs no more than its connection. It is thread-safe, and must outlive the server.
class SyncLongPoll : public SchedulerListener {
 public:
  // Passes a request to the scheduler. An error becomes the call's outcome.
  using Handler = std::function<absl::Status(const CallContext&, const v1::SyncRequest&)>;

  SyncLongPoll(const Service& service, Scheduler& scheduler, HelperPool& helpers, absl::Duration interval,
               Handler handler);
  ~SyncLongPoll() override;

  void OnAssignmentsChanged(const std::string& worker_id) override;

  // Serves one call. A worker whose call breaks is disconnected.
  Service::RawReactor* Begin(grpc::CallbackServerContext& context);

 private:
  class Call;

  void Post(std::function<void()> task);
  void Work();

  // These run on `thread_`. A worker has at most one parked call.
  void Park(Call& call);
  void Disconnect(const std::string& worker_id, int64_t serial);
  Call* Find(const std::string& worker_id, int64_t serial) const;
  void Answer(const std::string& worker_id, bool only_if_changed);

  const Service& service_;
  const Handler handler_;
  Scheduler& scheduler_;
  HelperPool& helpers_;
  const absl::Duration interval_;
  std::atomic<int64_t> last_serial_ = 0;
  // The calls that may wait for the disk run here.
  ThreadPool changes_;

  Mutex mutex_;
  std::deque<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  CondVar posted_;

  struct Deadline {
    absl::Time time;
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
