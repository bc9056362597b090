#include "worker/execution_relay/local_slots.h"

#include <absl/algorithm/container.h>

#include <algorithm>

namespace wheelfarm {

LocalSlots::Ticket::Ticket(LocalSlots& slots, std::string action_hash)
    : slots_(slots), action_hash_(std::move(action_hash)) {
  const MutexLock lock(slots_.mutex_);
  slots_.waiting_.push_back(this);
  slots_.GrantFreeSlots();
}

LocalSlots::Ticket::~Ticket() {
  const MutexLock lock(slots_.mutex_);
  slots_.waiting_.remove(this);
  if (is_on_helper_ && on_helper_since_ < slots_.now_)
    slots_.longest_on_helper_ = std::max(slots_.longest_on_helper_, slots_.now_ - on_helper_since_);
}

void LocalSlots::Ticket::SetOnHelper(bool is_on_helper) {
  const MutexLock lock(slots_.mutex_);
  if (!std::exchange(is_on_helper_, is_on_helper)) on_helper_since_ = slots_.now_;
  slots_.GrantFreeSlots();
}

void LocalSlots::Ticket::Claim() {
  const MutexLock lock(slots_.mutex_);
  if (!granted_.cancelled()) slots_.Grant(*this);
}

void LocalSlots::Release(const std::string& action_hash) {
  const MutexLock lock(mutex_);
  held_.remove(action_hash);
  GrantFreeSlots();
}

void LocalSlots::Tick(absl::Time now) {
  const MutexLock lock(mutex_);
  now_ = now;
  for (Ticket* ticket : waiting_) {
    ticket->on_helper_since_ = std::min(ticket->on_helper_since_, now);
    if (now - ticket->on_helper_since_ >= std::max(kMinHelperPatience, 4 * longest_on_helper_))
      ticket->is_on_helper_ = false;
  }
  GrantFreeSlots();
  const bool is_stalled =
      !waiting_.empty() && absl::c_none_of(waiting_, [](const Ticket* ticket) { return ticket->is_on_helper_; });
  stalled_since_ = is_stalled ? std::min(stalled_since_, now) : absl::InfiniteFuture();
  if (now - stalled_since_ < kStallTimeout) return;
  held_.pop_front();
  GrantFreeSlots();
}

void LocalSlots::Close() {
  const MutexLock lock(mutex_);
  is_closed_ = true;
  GrantFreeSlots();
}

int LocalSlots::CountOnHelpers() const {
  const MutexLock lock(mutex_);
  return static_cast<int>(absl::c_count_if(waiting_, [](const Ticket* ticket) { return ticket->is_on_helper_; }));
}

void LocalSlots::Grant(Ticket& ticket) {
  waiting_.remove(&ticket);
  held_.push_back(ticket.action_hash_);
  stalled_since_ = absl::InfiniteFuture();
  ticket.granted_.Cancel();
}

void LocalSlots::GrantFreeSlots() {
  while (is_closed_ || std::ssize(held_) < count_) {
    const auto next = absl::c_find_if(waiting_, [&](const Ticket* ticket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return is_closed_ || !ticket->is_on_helper_;
    });
    if (next == waiting_.end()) return;
    Grant(**next);
  }
}

}  // namespace wheelfarm
