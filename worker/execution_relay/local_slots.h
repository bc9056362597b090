#pragma once

#include <absl/time/time.h>

#include <list>
#include <string>

#include "common/base/cancellation.h"
#include "common/base/mutex.h"

namespace wheelfarm {

// Decides which compiles a build runs on its own worker. Bazel asks for every compile to be executed remotely, and runs
// it locally when that is refused. So the relay refuses one whenever a local slot is free, and the slot is free again
// when Bazel stores the compile's result. Bazel's own limit protects the machine if the count here is too low. It is
// thread-safe.
class LocalSlots {
 public:
  // If nothing moves for this long, the oldest slot is assumed to belong to a compile that stored no result.
  static constexpr absl::Duration kStallTimeout = absl::Seconds(30);

  // A helper may hang and still seem alive. So its action may get a slot after this long, or after four times the
  // longest that an action has taken on a helper. Any sooner, and a long compile would only be started again.
  static constexpr absl::Duration kMinHelperPatience = absl::Minutes(10);

  // An action's place in the queue for a slot, for as long as Bazel waits for the action.
  class Ticket {
   public:
    Ticket(LocalSlots& slots, std::string action_hash);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    // This is cancelled once the action has a slot.
    const CancellationToken& granted() const { return granted_; }

    // An action gets no slot while a helper runs it.
    void SetOnHelper(bool is_on_helper);

    // Takes a slot even if none is free, for an action that no helper can run.
    void Claim();

   private:
    friend class LocalSlots;

    LocalSlots& slots_;
    const std::string action_hash_;
    CancellationToken granted_;
    bool is_on_helper_ = false;
    absl::Time on_helper_since_;
  };

  explicit LocalSlots(int count) : count_(count) {}

  // Frees the action's slot, if it has one.
  void Release(const std::string& action_hash);

  // Call it about once a second.
  void Tick(absl::Time now);

  // Grants every ticket, now and later.
  void Close();

  int CountOnHelpers() const;

 private:
  void Grant(Ticket& ticket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void GrantFreeSlots() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int count_;
  mutable Mutex mutex_;
  // Both lists have the oldest first.
  std::list<Ticket*> waiting_ ABSL_GUARDED_BY(mutex_);
  std::list<std::string> held_ ABSL_GUARDED_BY(mutex_);
  absl::Time stalled_since_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteFuture();
  // This is the time of the last Tick.
  absl::Time now_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteFuture();
  absl::Duration longest_on_helper_ ABSL_GUARDED_BY(mutex_);
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace wheelfarm
