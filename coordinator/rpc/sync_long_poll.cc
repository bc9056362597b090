#include "coordinator/rpc/sync_long_poll.h"

#include <set>

#include "common/rpc/grpc_util.h"

namespace wheelfarm {

// Once a call is parked, only `thread_` finishes it.
class SyncLongPoll::Call : public Service::RawReactor {
 public:
  Call(SyncLongPoll& long_poll, grpc::CallbackServerContext& context)
      : serial(++long_poll.last_serial_), long_poll_(long_poll), context_(long_poll.service_.Admit(kMethod, context)) {
    if (context_.ok()) worker_id = context_->caller.worker_id;
    context_.ok() ? StartRead(&bytes_) : End(context_.status());
  }

  bool HasChanges(const v1::SyncResponse& assignments) const {
    std::set<std::string> assigned;
    for (const v1::Assignment& assignment : assignments.assignments()) assigned.insert(assignment.attempt_id());
    std::set<std::string> helped;
    for (const v1::HelpAssignment& help : assignments.help()) helped.insert(help.attempt().attempt_id());
    return assigned != std::set(request.attempt_ids().begin(), request.attempt_ids().end()) ||
           helped != std::set(request.helped_attempt_ids().begin(), request.helped_attempt_ids().end());
  }

  void Reply(const v1::SyncResponse& assignments) {
    bytes_ = BytesOf(assignments);
    context_->permit.reset();
    ++last_uses_;
    StartWriteAndFinish(&bytes_, grpc::WriteOptions(), grpc::Status::OK);
  }

  const int64_t serial;
  std::string worker_id;
  v1::SyncRequest request;
  std::atomic<bool> is_cancelled = false;

 private:
  static constexpr Method kMethod{"Sync", Permission::kWork, Method::kCancellable, 256 << 10};

  void OnReadDone(bool has_request) override {
    const absl::Status parsed = has_request ? ParseWithin(kMethod.max_bytes, bytes_, request)
                                            : absl::InvalidArgumentError("the call has no request");
    if (!parsed.ok()) return End(parsed);
    // gRPC has few threads for this, and they renew every worker's leases.
    if (!long_poll_.scheduler_.reader().MayWaitForDisk(request, worker_id) ||
        !long_poll_.changes_.Add([] {}, [this] { RecordHeartbeat(); }))
      RecordHeartbeat();
  }

  void RecordHeartbeat() {
    const absl::Status status = long_poll_.handler_(*context_, request);
    status.ok() ? long_poll_.Post([this] { long_poll_.Park(*this); }) : End(status);
  }

  void End(const absl::Status& status) {
    if (context_.ok()) context_->permit.reset();  // The context ends with the call.
    Finish(ToGrpc(status));
  }

  void OnCancel() override {
    is_cancelled = true;
    long_poll_.Post(
        [&long_poll = long_poll_, worker_id = worker_id, serial = serial] { long_poll.Disconnect(worker_id, serial); });
    ++last_uses_;
  }

  void OnDone() override {
    ++last_uses_;
    delete this;
  }

  SyncLongPoll& long_poll_;
  absl::StatusOr<CallContext> context_;
  // This has the request, and later the response.
  grpc::ByteBuffer bytes_;
  // gRPC orders OnDone after the other threads' last uses, but TSan cannot see it do so. This shows the same order.
  std::atomic<int> last_uses_ = 0;
};

SyncLongPoll::SyncLongPoll(const Service& service, Scheduler& scheduler, HelperPool& helpers, absl::Duration interval,
                           Handler handler)
    : service_(service),
      handler_(std::move(handler)),
      scheduler_(scheduler),
      helpers_(helpers),
      interval_(interval),
      thread_([this] { Work(); }) {
  scheduler_.AddListener(*this);
  helpers_.SetListener(this);
}

void SyncLongPoll::OnAssignmentsChanged(const std::string& worker_id) {
  Post([this, worker_id] { Answer(worker_id, /*only_if_changed=*/true); });
}

SyncLongPoll::~SyncLongPoll() {
  changes_.Close();
  helpers_.SetListener(nullptr);
  scheduler_.RemoveListener(*this);
  Post([this] { is_ending_ = true; });
  thread_.join();
}

Service::RawReactor* SyncLongPoll::Begin(grpc::CallbackServerContext& context) { return new Call(*this, context); }

void SyncLongPoll::Post(std::function<void()> task) {
  const MutexLock lock(mutex_);
  tasks_.push_back(std::move(task));
  posted_.NotifyOne();
}

void SyncLongPoll::Work() {
  while (!is_ending_) {
    std::deque<std::function<void()>> tasks;
    {
      const MutexLock lock(mutex_);
      const auto has_tasks = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !tasks_.empty(); };
      posted_.Wait(mutex_, has_tasks,
                   deadlines_.empty() ? absl::InfiniteDuration() : deadlines_.front().time - SteadyNow());
      tasks = std::exchange(tasks_, {});
    }
    for (const std::function<void()>& task : tasks) task();
    for (; !deadlines_.empty() && deadlines_.front().time <= SteadyNow(); deadlines_.pop_front()) {
      const Deadline& due = deadlines_.front();
      if (Find(due.worker_id, due.serial) != nullptr) Answer(due.worker_id, /*only_if_changed=*/false);
    }
  }
}

void SyncLongPoll::Park(Call& call) {
  const std::string worker_id = call.worker_id;
  Answer(worker_id, /*only_if_changed=*/false);  // The worker has given up on any earlier call.
  calls_[worker_id] = &call;
  deadlines_.push_back({SteadyNow() + interval_, worker_id, call.serial});
  call.is_cancelled ? Disconnect(worker_id, call.serial) : Answer(worker_id, /*only_if_changed=*/call.request.wait());
}

void SyncLongPoll::Disconnect(const std::string& worker_id, int64_t serial) {
  const Call* call = Find(worker_id, serial);
  if (call == nullptr) return;
  scheduler_.Disconnect(worker_id, call->request.run_id());
  Answer(worker_id, /*only_if_changed=*/false);
}

SyncLongPoll::Call* SyncLongPoll::Find(const std::string& worker_id, int64_t serial) const {
  const auto found = calls_.find(worker_id);
  return found != calls_.end() && found->second->serial == serial ? found->second : nullptr;
}

void SyncLongPoll::Answer(const std::string& worker_id, bool only_if_changed) {
  const auto found = calls_.find(worker_id);
  if (found == calls_.end()) return;
  Call& call = *found->second;
  v1::SyncResponse assignments = scheduler_.reader().AssignmentsFor(worker_id, call.request.run_id());
  // The pool hears only a moment later that the worker has a job.
  if (assignments.assignments().empty() && call.request.worker().helps()) {
    for (v1::HelpAssignment& help : helpers_.AssignmentsFor(worker_id)) *assignments.add_help() = std::move(help);
  }
  if (only_if_changed && !call.HasChanges(assignments)) return;
  calls_.erase(found);
  call.Reply(assignments);
}

}  // namespace wheelfarm
