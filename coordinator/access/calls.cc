#include "coordinator/access/calls.h"

#include <absl/strings/str_cat.h>

namespace wheelfarm {
namespace {

constexpr absl::Duration kBurst = absl::Seconds(5);
// Each has a thread. Strangers and users are counted apart, so that neither can crowd out the other, or the workers.
constexpr int kMostOfACrowd = 2000;

}  // namespace

Calls::Ticket::~Ticket() {
  const std::lock_guard lock(calls_.mutex_);
  calls_.tickets_.erase(entry_);
  --calls_.accounts_[AccountName(caller_)].in_progress;
  --calls_.CrowdOf(caller_);
}

bool Calls::Ticket::AwaitClient(absl::FunctionRef<bool()> transfer) {
  waiting_since_ = absl::ToUnixMicros(calls_.clock_());
  const bool is_done = transfer();
  waiting_since_ = 0;
  return is_done;
}

absl::StatusOr<std::unique_ptr<Calls::Ticket>> Calls::Admit(const Caller& caller, std::function<void()> cut_off,
                                                            bool is_short) {
  const std::lock_guard lock(mutex_);
  const absl::Time now = clock_();
  Account& account = accounts_[AccountName(caller)];
  if (account.in_progress >= limits_.at_once) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "this caller has ", limits_.at_once, " calls in progress, which is the limit; end some, and try again"));
  }
  if (caller.worker_id.empty() && CrowdOf(caller) >= kMostOfACrowd)
    return absl::ResourceExhaustedError("the coordinator has as many calls in progress as it takes; try again later");
  account.paid_until = std::max(account.paid_until, now);
  if (account.paid_until >= now + kBurst - absl::Seconds(1) / limits_.per_second / 2) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this caller is over the limit of ", limits_.per_second, " calls a second; slow down"));
  }
  account.paid_until += absl::Seconds(1) / limits_.per_second;
  ++account.in_progress;
  ++CrowdOf(caller);
  std::unique_ptr<Ticket> ticket(new Ticket(*this, caller, std::move(cut_off)));
  ticket->is_short_ = is_short;
  ticket->entry_ = tickets_.insert(tickets_.end(), ticket.get());
  return ticket;
}

void Calls::CutOff(const std::string& token_name) {
  const std::lock_guard lock(mutex_);
  for (const Ticket* ticket : tickets_) {
    if (ticket->caller_.name == token_name && !ticket->is_short_ && ticket->cut_off_) ticket->cut_off_();
  }
}

void Calls::Tick() {
  const absl::Time now = clock_();
  const std::lock_guard lock(mutex_);
  for (const Ticket* ticket : tickets_) {
    const int64_t since = ticket->waiting_since_;
    if (since != 0 && now - absl::FromUnixMicros(since) > limits_.stall && ticket->cut_off_) ticket->cut_off_();
  }
  std::erase_if(accounts_,
                [&](const auto& entry) { return entry.second.in_progress == 0 && entry.second.paid_until <= now; });
}

std::string Calls::AccountName(const Caller& caller) {
  return caller.name.empty() ? " " + caller.address : absl::StrCat(caller.name, " ", caller.worker_id);
}

int& Calls::CrowdOf(const Caller& caller) {
  return caller.name.empty() ? of_strangers_ : caller.worker_id.empty() ? of_users_ : of_workers_;
}

}  // namespace wheelfarm
