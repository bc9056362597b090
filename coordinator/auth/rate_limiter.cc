#include "coordinator/auth/rate_limiter.h"

#include <absl/strings/str_cat.h>

namespace wheelfarm {
namespace {

constexpr absl::Duration kBurst = absl::Seconds(5);
// Each has a thread. Strangers and users are counted apart, so that neither can crowd out the other, or the workers.
constexpr int kMaxOfACrowd = 2000;

}  // namespace

RateLimiter::Permit::~Permit() {
  const std::lock_guard lock(calls_.mutex_);
  calls_.permits_.erase(entry_);
  --calls_.accounts_[AccountName(caller_)].in_progress;
  --calls_.CrowdOf(caller_);
}

bool RateLimiter::Permit::AwaitClient(absl::FunctionRef<bool()> transfer) {
  waiting_since_ = absl::ToUnixMicros(calls_.clock_());
  const bool is_done = transfer();
  waiting_since_ = 0;
  return is_done;
}

absl::StatusOr<std::unique_ptr<RateLimiter::Permit>> RateLimiter::Admit(const Caller& caller,
                                                                        std::function<void()> cut_off, bool is_short) {
  const std::lock_guard lock(mutex_);
  const absl::Time now = clock_();
  Account& account = accounts_[AccountName(caller)];
  if (account.in_progress >= limits_.at_once) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "this caller has ", limits_.at_once, " calls in progress, which is the limit; end some, and try again"));
  }
  if (caller.worker_id.empty() && CrowdOf(caller) >= kMaxOfACrowd)
    return absl::ResourceExhaustedError("the coordinator has as many calls in progress as it takes; try again later");
  account.paid_until = std::max(account.paid_until, now);
  if (account.paid_until >= now + kBurst - absl::Seconds(1) / limits_.per_second / 2) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this caller is over the limit of ", limits_.per_second, " calls a second; slow down"));
  }
  account.paid_until += absl::Seconds(1) / limits_.per_second;
  ++account.in_progress;
  ++CrowdOf(caller);
  std::unique_ptr<Permit> permit(new Permit(*this, caller, std::move(cut_off)));
  permit->is_short_ = is_short;
  permit->entry_ = permits_.insert(permits_.end(), permit.get());
  return permit;
}

void RateLimiter::CutOff(const std::string& token_name) {
  const std::lock_guard lock(mutex_);
  for (const Permit* permit : permits_) {
    if (permit->caller_.name == token_name && !permit->is_short_ && permit->cut_off_) permit->cut_off_();
  }
}

void RateLimiter::Tick() {
  const absl::Time now = clock_();
  const std::lock_guard lock(mutex_);
  for (const Permit* permit : permits_) {
    const int64_t since = permit->waiting_since_;
    if (since != 0 && now - absl::FromUnixMicros(since) > limits_.stall && permit->cut_off_) permit->cut_off_();
  }
  std::erase_if(accounts_,
                [&](const auto& entry) { return entry.second.in_progress == 0 && entry.second.paid_until <= now; });
}

std::string RateLimiter::AccountName(const Caller& caller) {
  return caller.name.empty() ? " " + caller.address : absl::StrCat(caller.name, " ", caller.worker_id);
}

int& RateLimiter::CrowdOf(const Caller& caller) {
  return caller.name.empty() ? of_strangers_ : caller.worker_id.empty() ? of_users_ : of_workers_;
}

}  // namespace wheelfarm
