#include "coordinator/events/job_events.h"

#include "common/base/digest.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxEvents = 5000;
constexpr int64_t kMaxEventsPerRead = 100;

}  // namespace

JobEvents::JobEvents() : run_id_(RandomHex(4)) {}

void JobEvents::OnJobChanged(const v1::Job& job) {
  v1::JobEvent event;
  event.set_job_id(job.id());
  event.set_state(job.state());
  event.set_package(job.spec().package());
  event.set_version(job.spec().version());
  event.set_variant(job.variant());
  event.set_wheel_id(job.wheel().id());
  if (!job.attempts().empty()) {
    const v1::Attempt& attempt = *job.attempts().rbegin();
    event.set_worker_name(attempt.worker_name());
    event.set_step(attempt.progress().step());
    event.set_actions_done(attempt.progress().actions_done());
    event.set_actions_total(attempt.progress().actions_total());
  }
  const MutexLock lock(mutex_);
  if (events_.size() == kMaxEvents) events_.pop_front();
  events_.push_back(std::move(event));
  ++last_number_;
}

int64_t JobEvents::last_number() const {
  const MutexLock lock(mutex_);
  return last_number_;
}

std::optional<std::vector<v1::JobEvent>> JobEvents::After(int64_t number) const {
  const MutexLock lock(mutex_);
  if (number > last_number_ || number < last_number_ - std::ssize(events_)) return std::nullopt;
  const int64_t unread = last_number_ - number;
  const auto first = events_.end() - unread;
  return std::vector<v1::JobEvent>(first, first + std::min(unread, kMaxEventsPerRead));
}

}  // namespace wheelfarm
