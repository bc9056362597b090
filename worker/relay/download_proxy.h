#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "common/base/network.h"

namespace wheelfarm {

// A sandbox's only way out: an HTTP proxy for CONNECT and plain http. It starts shut. While open it reaches what
// destination_policy.h allows.
class DownloadProxy {
 public:
  // Called, from any thread, with one line on each connection that is refused or fails.
  using Reporter = std::function<void(const std::string&)>;

  DownloadProxy(Fd listener, std::vector<HostPort> private_hosts, Reporter report);
  ~DownloadProxy();

  // Shutting it also cuts the connections that are open.
  void SetOpen(bool open) { open_ = open; }

 private:
  void Accept();
  void Serve(const Fd& client);
  std::string ReadHead(const Fd& client) const;
  absl::StatusOr<Fd> Connect(const HostPort& destination) const;
  bool Send(const Fd& socket, absl::string_view bytes) const;
  void Splice(const Fd& client, const Fd& server) const;

  const Fd listener_;
  const std::vector<HostPort> private_hosts_;
  const Reporter report_;
  std::atomic<bool> open_ = false;
  std::atomic<bool> ending_ = false;
  std::thread acceptor_;
};

}  // namespace wheelfarm
