#pragma once

#include <thread>
#include <vector>

#include "common/base/cancellation.h"
#include "common/base/mutex.h"

struct MHD_Connection;

namespace wheelfarm {

// Parks the connections that have nothing to send, so that they cost the server's threads nothing, and resumes them all
// four times a second. It is thread-safe.
class SuspendedConnections {
 public:
  ~SuspendedConnections() { Close(); }

  // Call this from the connection's own callback. Returns false after Close.
  bool Suspend(MHD_Connection* connection);
  void Close();

 private:
  void ResumeAll();

  CancellationToken closing_;
  Mutex mutex_;
  std::vector<MHD_Connection*> connections_ ABSL_GUARDED_BY(mutex_);
  std::thread timer_ ABSL_GUARDED_BY(mutex_);
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace wheelfarm
