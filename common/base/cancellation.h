// Cancels work across threads, and on signals.
#pragma once

#include <absl/time/time.h>

#include <functional>
#include <list>

#include "common/base/mutex.h"

namespace wheelfarm {

// Asks work on other threads to stop. A token that has been cancelled stays cancelled. It is thread-safe.
class CancellationToken {
 public:
  // Runs `callback` when the token is cancelled, or at once if it already is. Once the destructor returns, the callback
  // is not running and never will be. The callback must be quick and must not use the token.
  class Listener {
   public:
    Listener(const CancellationToken& token, std::function<void()> callback);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

   private:
    const CancellationToken& token_;
    std::list<std::function<void()>>::iterator entry_;
  };

  void Cancel();
  bool cancelled() const { return Wait(absl::ZeroDuration()); }

  // Sleeps until the token is cancelled or `timeout` has passed, and returns whether it is cancelled.
  bool Wait(absl::Duration timeout) const;

 private:
  mutable Mutex mutex_;
  mutable CondVar changed_;
  mutable std::list<std::function<void()>> callbacks_ ABSL_GUARDED_BY(mutex_);
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
};

// Returns a token that SIGINT, SIGTERM and SIGHUP cancel. A second SIGINT ends the program at once, and SIGPIPE is
// ignored. If `on_hangup` is set, SIGHUP calls it instead of cancelling. Call this once, before starting any thread, so
// that every thread inherits the signal mask.
CancellationToken& CancelOnSignals(std::function<void()> on_hangup = nullptr);

}  // namespace wheelfarm
