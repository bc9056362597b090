#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "common/base/mutex.h"
#include "common/recipe/plan.h"
#include "worker/proxy/destination_policy.h"

namespace wheelfarm {

// An HTTP proxy for CONNECT and plain http, which is a sandbox's only way to the network. It starts closed, and while
// it is open it reaches what its DownloadPolicy allows. It is thread-safe.
class DownloadProxy {
 public:
  // Is called, from any thread, with one line about each connection that is refused or fails.
  using Reporter = std::function<void(const std::string&)>;

  DownloadProxy(Fd listener, DownloadPolicy policy, Reporter report);
  ~DownloadProxy();

  // Sets where connections may go. kNoNetwork closes the proxy, and cuts the connections that are open.
  void SetPolicy(NetworkPolicy network) { network_ = network; }

  // Adds a pattern to the policy's allowed hosts.
  void Allow(const std::string& pattern);
  std::vector<std::string> allowed_hosts() const;

  // Returns whether any connection has been let through.
  bool was_used() const { return was_used_; }

 private:
  void Accept();
  void Serve(const Fd& client);
  std::string ReadHead(const Fd& client) const;
  bool is_open() const { return network_ != NetworkPolicy::kNoNetwork; }
  absl::Status CheckAllowed(const HostPort& destination) const;
  absl::StatusOr<Fd> Connect(const HostPort& destination, bool public_only) const;
  bool Send(const Fd& socket, absl::string_view bytes) const;
  void Splice(const Fd& client, const Fd& server) const;

  const Fd listener_;
  const DownloadPolicy policy_;
  mutable Mutex mutex_;
  std::vector<std::string> allowed_hosts_ ABSL_GUARDED_BY(mutex_) = policy_.allowed_hosts;
  const Reporter report_;
  std::atomic<NetworkPolicy> network_ = NetworkPolicy::kNoNetwork;
  std::atomic<bool> was_used_ = false;
  std::atomic<bool> shutdown_ = false;
  std::thread acceptor_;
};

}  // namespace wheelfarm
