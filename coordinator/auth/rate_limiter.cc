#include "coordinator/auth/rate_limiter.h"

#include <absl/strings/str_cat.h>

namespace wheelfarm {
namespace {

constexpr absl::Duration kBurst = absl::Seconds(5);
// Each call has a thread. Anonymous callers and users are counted apart, so that neither can crowd out the other, or
// the workers.
constexpr int kMaxCallsPerClass = 2000;

}  // namespace

RateLimiter::Permit::~Permit() {
  const MutexLock lock(limiter_.mutex_);
  limiter_.permits_.erase(entry_);
  --limiter_.accounts_[AccountName(caller_)].in_progress;
  --limiter_.CountOfClass(caller_);
}

bool RateLimiter::Permit::AwaitClient(absl::FunctionRef<bool()> transfer) {
  waiting_since_ = absl::ToUnixMicros(limiter_.clock_());
  const bool is_done = transfer();
  waiting_since_ = 0;
  return is_done;
}

absl::StatusOr<std::unique_ptr<RateLimiter::Permit>> RateLimiter::Admit(const Caller& caller,
                                                                        std::function<void()> cancel, bool is_short) {
  const MutexLock lock(mutex_);
  const absl::Time now = clock_();
  Account& account = accounts_[AccountName(caller)];
  if (account.in_progress >= limits_.at_once) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "this caller has ", limits_.at_once, " calls in progress, which is the limit; end some, and try again"));
  }
  if (caller.worker_id.empty() && CountOfClass(caller) >= kMaxCallsPerClass)
    return absl::ResourceExhaustedError("the coordinator has as many calls in progress as it takes; try again later");
  account.paid_until = std::max(account.paid_until, now);
  if (account.paid_until >= now + kBurst - absl::Seconds(1) / limits_.per_second / 2) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this caller is over the limit of ", limits_.per_second, " calls a second; slow down"));
  }
  account.paid_until += absl::Seconds(1) / limits_.per_second;
  ++account.in_progress;
  ++CountOfClass(caller);
  std::unique_ptr<Permit> permit(new Permit(*this, caller, std::move(cancel)));
  permit->is_short_ = is_short;
  permit->entry_ = permits_.insert(permits_.end(), permit.get());
  return permit;
}

void RateLimiter::CancelCallsOfToken(const std::string& token_name) {
  const MutexLock lock(mutex_);
  for (const Permit* permit : permits_) {
    if (permit->caller_.name == token_name && !permit->is_short_ && permit->cancel_) permit->cancel_();
  }
}

void RateLimiter::Tick() {
  const absl::Time now = clock_();
  const MutexLock lock(mutex_);
  for (const Permit* permit : permits_) {
    const int64_t since = permit->waiting_since_;
    if (since != 0 && now - absl::FromUnixMicros(since) > limits_.stall && permit->cancel_) permit->cancel_();
  }
  std::erase_if(accounts_,
                [&](const auto& entry) { return entry.second.in_progress == 0 && entry.second.paid_until <= now; });
}

std::string RateLimiter::AccountName(const Caller& caller) {
  return caller.name.empty() ? " " + caller.address : absl::StrCat(caller.name, " ", caller.worker_id);
}

int& RateLimiter::CountOfClass(const Caller& caller) {
  return caller.name.empty() ? anonymous_calls_ : caller.worker_id.empty() ? user_calls_ : worker_calls_;
}

}  // namespace wheelfarm
