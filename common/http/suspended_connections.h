#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "common/base/cancellation.h"

struct MHD_Connection;

namespace wheelfarm {

// Holds the connections that have nothing to send, at no cost to the server's threads, and lets them all try again four
// times a second. Thread-safe.
class SuspendedConnections {
 public:
  ~SuspendedConnections() { Close(); }

  // Call it from the connection's own callback. False once it is closed.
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
