#include "common/base/cancellation.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "common/base/status.h"

namespace wheelfarm {

CancellationToken::Listener::Listener(const CancellationToken& token, std::function<void()> callback) : token_(token) {
  const MutexLock lock(token.mutex_);
  if (token.cancelled_) callback();
  entry_ = token.callbacks_.insert(token.callbacks_.end(), std::move(callback));
}

CancellationToken::Listener::~Listener() {
  const MutexLock lock(token_.mutex_);
  token_.callbacks_.erase(entry_);
}

void CancellationToken::Cancel() {
  const MutexLock lock(mutex_);
  if (std::exchange(cancelled_, true)) return;
  for (const auto& callback : callbacks_) callback();
  changed_.NotifyAll();
}

bool CancellationToken::Wait(absl::Duration timeout) const {
  const MutexLock lock(mutex_);
  return changed_.Wait(
      mutex_, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return cancelled_; }, timeout);
}

CancellationToken& CancelOnSignals(std::function<void()> on_hangup) {
  auto* token = new CancellationToken;  // Never freed: the thread below runs until the process ends.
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
  std::thread([token, signals, on_hangup = std::move(on_hangup)] {
    for (int number = 0; sigwait(&signals, &number) == 0;) {
      if (number == SIGINT && token->cancelled()) std::_Exit(kExitInterrupted);
      if (number == SIGHUP && on_hangup) {
        on_hangup();
      } else {
        token->Cancel();
      }
    }
  }).detach();
  return *token;
}

}  // namespace wheelfarm
