// Locks that clang's thread-safety analysis can check: mark what a Mutex protects with ABSL_GUARDED_BY.
//
// They wrap the standard ones, as LevelDB's do. Debian's absl::Mutex tracks every lock in a deadlock graph, is
// invisible to ThreadSanitizer, and times its waits by the wall clock.
#pragma once

#include <absl/base/thread_annotations.h>
#include <absl/time/time.h>

#include <condition_variable>
#include <mutex>

namespace wheelfarm {

class ABSL_LOCKABLE Mutex {
 public:
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void Unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }
  bool TryLock() ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) { return mutex_.try_lock(); }

  // Tells the analysis that the lock is held where it cannot see that, such as in a callback. It checks nothing.
  void AssertHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK() {}

 private:
  friend class CondVar;
  std::mutex mutex_;
};

// Holds a Mutex until the end of the scope.
class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) { mutex_.Lock(); }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() { mutex_.Unlock(); }

 private:
  Mutex& mutex_;
};

// A condition variable for a Mutex.
class CondVar {
 public:
  // Releases `mutex` until `is_done()` is true or `timeout` has passed, and returns the last answer of `is_done`.
  // `is_done` runs with the lock held, so a lambda that reads guarded members needs ABSL_EXCLUSIVE_LOCKS_REQUIRED.
  template <typename Predicate>
  bool Wait(Mutex& mutex, Predicate is_done, absl::Duration timeout = absl::InfiniteDuration())
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (timeout <= absl::ZeroDuration()) return is_done();
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    bool done = true;
    if (timeout == absl::InfiniteDuration()) {
      changed_.wait(lock, is_done);
    } else {
      done = changed_.wait_for(lock, absl::ToChronoNanoseconds(timeout), is_done);
    }
    lock.release();
    return done;
  }

  void NotifyOne() { changed_.notify_one(); }
  void NotifyAll() { changed_.notify_all(); }

 private:
  std::condition_variable changed_;
};

}  // namespace wheelfarm
