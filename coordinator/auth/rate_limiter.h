#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "common/base/clock.h"
#include "coordinator/db/caller.h"

namespace wheelfarm {

// The gRPC calls in progress. It keeps each caller to its share, and cuts off those that must end. A caller is a
// worker, another token, or a stranger's address. Thread-safe.
class RateLimiter {
 public:
  struct Limits {
    // For each caller. Five seconds' worth may come at once.
    int per_second = 2000;
    int at_once = 200;
    // How long a stream may wait for its client to take or send the next piece.
    absl::Duration stall = absl::Minutes(5);
  };

  // A call's place, until it is destroyed.
  class Permit {
   public:
    Permit(const Permit&) = delete;
    Permit& operator=(const Permit&) = delete;
    ~Permit();

    // Runs a read or a write that the client can hold up.
    bool AwaitClient(absl::FunctionRef<bool()> transfer);

   private:
    friend class RateLimiter;
    Permit(RateLimiter& calls, Caller caller, std::function<void()> cut_off)
        : calls_(calls), caller_(std::move(caller)), cut_off_(std::move(cut_off)) {}

    RateLimiter& calls_;
    const Caller caller_;
    const std::function<void()> cut_off_;
    std::list<Permit*>::iterator entry_;
    bool is_short_ = false;
    // In microseconds since 1970; 0 while it is not waiting.
    std::atomic<int64_t> waiting_since_ = 0;
  };

  RateLimiter(Limits limits, Clock clock) : limits_(limits), clock_(std::move(clock)) {}

  // RESOURCE_EXHAUSTED past a limit. `cut_off` must be quick, and is null for a call that ends by itself. A short
  // call is cut off only if it stalls, so that one which revokes its own token is answered.
  absl::StatusOr<std::unique_ptr<Permit>> Admit(const Caller& caller, std::function<void()> cut_off,
                                                bool is_short = false);

  // Ends the calls that were made with the token.
  void CutOff(const std::string& token_name);

  // Ends the calls that have stalled. Call it about once a second.
  void Tick();

 private:
  struct Account {
    int in_progress = 0;
    // When it will have paid, at its rate, for all its calls so far.
    absl::Time paid_until = absl::InfinitePast();
  };

  static std::string AccountName(const Caller& caller);
  int& CrowdOf(const Caller& caller);

  const Limits limits_;
  const Clock clock_;
  std::mutex mutex_;  // Guards all below.
  std::list<Permit*> permits_;
  std::map<std::string, Account> accounts_;
  // How many are in progress.
  int of_strangers_ = 0;
  int of_users_ = 0;
  int of_workers_ = 0;
};

}  // namespace wheelfarm
