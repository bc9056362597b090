#include "coordinator/rpc/sync_long_poll.h"

#include <set>

#include "common/rpc/status.h"
#include "coordinator/rpc/messages.h"

namespace wheelfarm {

// Once it is held, only the thread finishes it.
class SyncLongPoll::Call : public Service::RawReactor {
 public:
  Call(SyncLongPoll& syncs, grpc::CallbackServerContext& context)
      : serial(++syncs.last_serial_), syncs_(syncs), visit_(CallContext::Begin(kMethod, syncs.farm_, context)) {
    if (visit_.ok()) worker_id = visit_->caller.worker_id;
    visit_.ok() ? StartRead(&bytes_) : End(visit_.status());
  }

  bool HasChanges(const v1::SyncResponse& orders) const {
    std::set<std::string> assigned;
    for (const v1::Assignment& assignment : orders.assignments()) assigned.insert(assignment.attempt_id());
    return assigned != std::set(request.attempt_ids().begin(), request.attempt_ids().end());
  }

  void Reply(const v1::SyncResponse& orders) {
    bytes_ = BytesOf(orders);
    visit_->permit.reset();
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
    if (!syncs_.scheduler_.MayWaitForDisk(request, worker_id) ||
        !syncs_.changes_.Add([] {}, [this] { RecordHeartbeat(); }))
      RecordHeartbeat();
  }

  void RecordHeartbeat() {
    const absl::Status heard = syncs_.hear_(*visit_, request);
    heard.ok() ? syncs_.Post([this] { syncs_.Hold(*this); }) : End(heard);
  }

  void End(const absl::Status& status) {
    if (visit_.ok()) visit_->permit.reset();  // The context ends with the call.
    Finish(ToGrpc(status));
  }

  void OnCancel() override {
    is_cancelled = true;
    syncs_.Post([&syncs = syncs_, worker_id = worker_id, serial = serial] { syncs.Disconnect(worker_id, serial); });
    ++last_uses_;
  }

  void OnDone() override {
    ++last_uses_;
    delete this;
  }

  SyncLongPoll& syncs_;
  absl::StatusOr<CallContext> visit_;
  // The request, and then the response.
  grpc::ByteBuffer bytes_;
  // gRPC orders OnDone after the other threads' last uses, but TSan cannot see it do so. This shows the same order.
  std::atomic<int> last_uses_ = 0;
};

SyncLongPoll::SyncLongPoll(const Services& farm, Hearer hear)
    : farm_(farm),
      hear_(std::move(hear)),
      scheduler_(farm.scheduler),
      interval_(farm.config.policy.sync_interval()),
      thread_([this] { Work(); }) {
  scheduler_.OnAssignmentsChanged([this](const std::string& worker_id) {
    Post([this, worker_id] { Answer(worker_id, /*only_with_news=*/true); });
  });
}

SyncLongPoll::~SyncLongPoll() {
  changes_.Close();
  scheduler_.OnAssignmentsChanged(nullptr);
  Post([this] { is_ending_ = true; });
  thread_.join();
}

Service::RawReactor* SyncLongPoll::Begin(grpc::CallbackServerContext& context) { return new Call(*this, context); }

void SyncLongPoll::Post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  posted_.notify_one();
}

void SyncLongPoll::Work() {
  while (!is_ending_) {
    std::unique_lock lock(mutex_);
    const auto has_tasks = [this] { return !tasks_.empty(); };
    deadlines_.empty() ? posted_.wait(lock, has_tasks)
                       : void(posted_.wait_until(lock, deadlines_.front().time, has_tasks));
    const std::deque<std::function<void()>> tasks = std::exchange(tasks_, {});
    lock.unlock();
    for (const std::function<void()>& task : tasks) task();
    for (; !deadlines_.empty() && deadlines_.front().time <= std::chrono::steady_clock::now(); deadlines_.pop_front()) {
      const Deadline& due = deadlines_.front();
      if (Find(due.worker_id, due.serial) != nullptr) Answer(due.worker_id, /*only_with_news=*/false);
    }
  }
}

void SyncLongPoll::Hold(Call& call) {
  const std::string worker_id = call.worker_id;
  Answer(worker_id, /*only_with_news=*/false);  // The worker has given up on any earlier one.
  calls_[worker_id] = &call;
  deadlines_.push_back(
      {std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(interval_), worker_id, call.serial});
  call.is_cancelled ? Disconnect(worker_id, call.serial) : Answer(worker_id, /*only_with_news=*/call.request.wait());
}

void SyncLongPoll::Disconnect(const std::string& worker_id, int64_t serial) {
  const Call* call = Find(worker_id, serial);
  if (call == nullptr) return;
  scheduler_.Disconnect(worker_id, call->request.run_id());
  Answer(worker_id, /*only_with_news=*/false);
}

SyncLongPoll::Call* SyncLongPoll::Find(const std::string& worker_id, int64_t serial) const {
  const auto found = calls_.find(worker_id);
  return found != calls_.end() && found->second->serial == serial ? found->second : nullptr;
}

void SyncLongPoll::Answer(const std::string& worker_id, bool only_with_news) {
  const auto found = calls_.find(worker_id);
  if (found == calls_.end()) return;
  Call& call = *found->second;
  const v1::SyncResponse orders = scheduler_.AssignmentsFor(worker_id, call.request.run_id());
  if (only_with_news && !call.HasChanges(orders)) return;
  calls_.erase(found);
  call.Reply(orders);
}

}  // namespace wheelfarm
