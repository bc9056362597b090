#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "common/base/clock.h"
#include "common/base/mutex.h"
#include "coordinator/db/caller.h"

namespace wheelfarm {

// Limits each caller's rate and calls in progress, and cancels the calls that must end. A caller is a worker, another
// token, or an anonymous address. It is thread-safe.
class RateLimiter {
 public:
  struct Limits {
    // These two apply to each caller. Five seconds' worth of calls may come in a burst.
    int per_second = 2000;
    int at_once = 200;
    // How long a stream may wait for its client to take or send the next piece.
    absl::Duration stall = absl::Minutes(5);
  };

  // Counts one call as in progress until it is destroyed.
  class Permit {
   public:
    Permit(const Permit&) = delete;
    Permit& operator=(const Permit&) = delete;
    ~Permit();

    // Runs a read or a write that the client can stall.
    bool AwaitClient(absl::FunctionRef<bool()> transfer);

   private:
    friend class RateLimiter;
    Permit(RateLimiter& limiter, Caller caller, std::function<void()> cancel)
        : limiter_(limiter), caller_(std::move(caller)), cancel_(std::move(cancel)) {}

    RateLimiter& limiter_;
    const Caller caller_;
    const std::function<void()> cancel_;
    std::list<Permit*>::iterator entry_;
    bool is_short_ = false;
    // This is in microseconds since 1970, and 0 while the call is not waiting for its client.
    std::atomic<int64_t> waiting_since_ = 0;
  };

  RateLimiter(Limits limits, Clock clock) : limits_(limits), clock_(std::move(clock)) {}

  // Returns RESOURCE_EXHAUSTED past a limit. `cancel` must be quick, and is null for a call that ends by itself. A
  // short call is cancelled only if it stalls, so that a call which revokes its own token is answered.
  absl::StatusOr<std::unique_ptr<Permit>> Admit(const Caller& caller, std::function<void()> cancel,
                                                bool is_short = false);

  void CancelCallsOfToken(const std::string& token_name);

  // Cancels the calls that have stalled. Call it about once a second.
  void Tick();

 private:
  struct Account {
    int in_progress = 0;
    // When the caller will have paid, at its rate, for all its calls so far.
    absl::Time paid_until = absl::InfinitePast();
  };

  static std::string AccountName(const Caller& caller);
  // Returns the count of calls in progress by all callers of the same class: anonymous ones, users or workers.
  int& CountOfClass(const Caller& caller) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Limits limits_;
  const Clock clock_;
  Mutex mutex_;
  std::list<Permit*> permits_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Account> accounts_ ABSL_GUARDED_BY(mutex_);
  int anonymous_calls_ ABSL_GUARDED_BY(mutex_) = 0;
  int user_calls_ ABSL_GUARDED_BY(mutex_) = 0;
  int worker_calls_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace wheelfarm
