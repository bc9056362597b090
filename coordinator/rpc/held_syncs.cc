#include "coordinator/rpc/held_syncs.h"

#include <set>

namespace wheelfarm {

// It lives until it is finished, which only the thread does.
class HeldSyncs::Call : public grpc::ServerUnaryReactor {
 public:
  Call(HeldSyncs& syncs, Visit visit, const v1::SyncRequest& request, v1::SyncResponse& response)
      : worker_id(visit.caller.worker_id),
        serial(++syncs.last_serial_),
        request(request),
        syncs_(syncs),
        ticket_(std::move(visit.ticket)),
        response_(response) {}

  bool IsNews(const v1::SyncResponse& orders) const {
    std::set<std::string> assigned;
    for (const v1::Assignment& assignment : orders.assignments()) assigned.insert(assignment.attempt_id());
    return assigned != std::set(request.attempt_ids().begin(), request.attempt_ids().end());
  }

  void Reply(v1::SyncResponse orders) {
    response_ = std::move(orders);
    ticket_.reset();
    ++last_uses_;
    Finish(grpc::Status::OK);
  }

  const std::string worker_id;
  const int64_t serial;
  const v1::SyncRequest& request;

 private:
  void OnCancel() override {
    syncs_.Post([&syncs = syncs_, worker_id = worker_id, serial = serial] {
      const Call* call = syncs.Find(worker_id, serial);
      if (call == nullptr) return;
      syncs.dispatcher_.Disconnect(worker_id, call->request.run_id());
      syncs.Answer(worker_id, /*only_with_news=*/false);
    });
    ++last_uses_;
  }

  void OnDone() override {
    ++last_uses_;
    delete this;
  }

  HeldSyncs& syncs_;
  std::unique_ptr<Calls::Ticket> ticket_;
  v1::SyncResponse& response_;
  // gRPC orders OnDone after the other threads' last uses, but TSan cannot see it do so. This shows the same order.
  std::atomic<int> last_uses_ = 0;
};

HeldSyncs::HeldSyncs(Dispatcher& dispatcher, absl::Duration interval)
    : dispatcher_(dispatcher), interval_(interval), thread_([this] { Work(); }) {
  dispatcher_.OnNewOrders([this](const std::string& worker_id) {
    Post([this, worker_id] { Answer(worker_id, /*only_with_news=*/true); });
  });
}

HeldSyncs::~HeldSyncs() {
  dispatcher_.OnNewOrders(nullptr);
  Post([this] { is_ending_ = true; });
  thread_.join();
}

grpc::ServerUnaryReactor* HeldSyncs::Hold(Visit visit, const v1::SyncRequest& request, v1::SyncResponse& response) {
  auto* call = new Call(*this, std::move(visit), request, response);
  Post([this, call] { Begin(*call); });
  return call;
}

void HeldSyncs::Post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  posted_.notify_one();
}

void HeldSyncs::Work() {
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

void HeldSyncs::Begin(Call& call) {
  const std::string worker_id = call.worker_id;
  Answer(worker_id, /*only_with_news=*/false);  // The worker has given up on any earlier one.
  calls_[worker_id] = &call;
  deadlines_.push_back(
      {std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(interval_), worker_id, call.serial});
  Answer(worker_id, /*only_with_news=*/call.request.wait());
}

HeldSyncs::Call* HeldSyncs::Find(const std::string& worker_id, int64_t serial) const {
  const auto found = calls_.find(worker_id);
  return found != calls_.end() && found->second->serial == serial ? found->second : nullptr;
}

void HeldSyncs::Answer(const std::string& worker_id, bool only_with_news) {
  const auto found = calls_.find(worker_id);
  if (found == calls_.end()) return;
  Call& call = *found->second;
  v1::SyncResponse orders = dispatcher_.OrdersFor(worker_id, call.request.run_id());
  if (only_with_news && !call.IsNews(orders)) return;
  calls_.erase(found);
  call.Reply(std::move(orders));
}

}  // namespace wheelfarm
