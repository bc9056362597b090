#include "common/http/suspended_connections.h"

#include <microhttpd.h>

#include <utility>

namespace wheelfarm {

bool SuspendedConnections::Suspend(MHD_Connection* connection) {
  const MutexLock lock(mutex_);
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
  std::thread timer;
  {
    const MutexLock lock(mutex_);
    is_closed_ = true;
    timer = std::move(timer_);
  }
  closing_.Cancel();
  if (timer.joinable()) timer.join();
  ResumeAll();
}

void SuspendedConnections::ResumeAll() {
  std::vector<MHD_Connection*> connections;
  {
    const MutexLock lock(mutex_);
    connections.swap(connections_);
  }
  for (MHD_Connection* connection : connections) MHD_resume_connection(connection);
}

}  // namespace wheelfarm
