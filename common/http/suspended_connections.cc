#include "common/http/suspended_connections.h"

#include <microhttpd.h>

#include <utility>

namespace wheelfarm {

bool SuspendedConnections::Suspend(MHD_Connection* connection) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return false;
  MHD_suspend_connection(connection);
  connections_.push_back(connection);
  if (!timer_.joinable()) {
    timer_ = std::thread([this] {
      while (!closing_.Wait(absl::Milliseconds(250))) ResumeAll();
    });
  }
  return true;
}

void SuspendedConnections::Close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  std::thread timer = std::move(timer_);
  lock.unlock();
  closing_.Cancel();
  if (timer.joinable()) timer.join();
  ResumeAll();
}

void SuspendedConnections::ResumeAll() {
  std::unique_lock lock(mutex_);
  const std::vector<MHD_Connection*> connections = std::exchange(connections_, {});
  lock.unlock();
  for (MHD_Connection* connection : connections) MHD_resume_connection(connection);
}

}  // namespace wheelfarm
