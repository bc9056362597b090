#pragma once

#include <absl/time/time.h>

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>

namespace wheelfarm {

// Asks work on other threads to end. Once raised it stays so. Thread-safe.
class CancellationToken {
 public:
  // Runs `callback` when the flag is raised, or at once if it is. After the destructor it is not running and never
  // will. The callback must be quick and must not use this flag.
  class Listener {
   public:
    Listener(const CancellationToken& flag, std::function<void()> callback);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

   private:
    const CancellationToken& flag_;
    std::list<std::function<void()>>::iterator entry_;
  };

  void Cancel();
  bool cancelled() const { return Wait(absl::ZeroDuration()); }

  // Sleeps for `timeout` or until it is raised, and returns whether it is.
  bool Wait(absl::Duration timeout) const;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  mutable std::list<std::function<void()>> callbacks_;
  bool raised_ = false;
};

// The flag that SIGINT, SIGTERM and SIGHUP raise; a second SIGINT ends the program at once. Also ignores SIGPIPE.
// With `on_hangup`, SIGHUP calls that instead. Call it once, before starting any thread, so that all of them inherit
// the signal mask.
CancellationToken& CancelOnSignals(std::function<void()> on_hangup = nullptr);

}  // namespace wheelfarm
