#include "common/base/cancellation.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "common/base/exit_status.h"

namespace wheelfarm {

CancellationToken::Listener::Listener(const CancellationToken& flag, std::function<void()> callback) : flag_(flag) {
  const std::lock_guard lock(flag.mutex_);
  if (flag.raised_) callback();
  entry_ = flag.callbacks_.insert(flag.callbacks_.end(), std::move(callback));
}

CancellationToken::Listener::~Listener() {
  const std::lock_guard lock(flag_.mutex_);
  flag_.callbacks_.erase(entry_);
}

void CancellationToken::Cancel() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(raised_, true)) return;
  for (const auto& callback : callbacks_) callback();
  changed_.notify_all();
}

bool CancellationToken::Wait(absl::Duration timeout) const {
  std::unique_lock lock(mutex_);
  if (timeout == absl::InfiniteDuration()) {
    changed_.wait(lock, [this] { return raised_; });
  } else if (timeout > absl::ZeroDuration()) {
    changed_.wait_for(lock, absl::ToChronoNanoseconds(timeout), [this] { return raised_; });
  }
  return raised_;
}

CancellationToken& CancelOnSignals(std::function<void()> on_hangup) {
  auto* stop = new CancellationToken;  // Never freed: the thread below runs until the process ends.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // If the parent ignored it, the system would discard children's statuses.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // Blocking a signal would undo nohup, which ignores it.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN || on_hangup) {
    std::signal(SIGHUP, SIG_DFL);
    sigaddset(&signals, SIGHUP);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([stop, signals, on_hangup = std::move(on_hangup)] {
    for (int number = 0; sigwait(&signals, &number) == 0;) {
      if (number == SIGINT && stop->cancelled()) std::_Exit(kExitInterrupted);
      number == SIGHUP&& on_hangup ? on_hangup() : stop->Cancel();
    }
  }).detach();
  return *stop;
}

}  // namespace wheelfarm
