#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "common/base/cancellation.h"

struct MHD_Connection;

namespace wheelfarm {

// Parks the connections that have nothing to send, so that they cost the server's threads nothing, and resumes them all
// four times a second. Thread-safe.
class SuspendedConnections {
 public:
  ~SuspendedConnections() { Close(); }

  // Call this from the connection's own callback. Returns false after Close.
  bool Suspend(MHD_Connection* connection);
  void Close();

 private:
  void ResumeAll();

  CancellationToken closing_;
  std::mutex mutex_;  // Guards all below.
  std::vector<MHD_Connection*> connections_;
  std::thread timer_;
  bool is_closed_ = false;
};

}  // namespace wheelfarm
