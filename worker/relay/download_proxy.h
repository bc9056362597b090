#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "common/recipe/plan.h"
#include "worker/relay/destination_policy.h"

namespace wheelfarm {

// A sandbox's only way out: an HTTP proxy for CONNECT and plain http. It starts shut. While open it reaches what
// destination_policy.h allows.
class DownloadProxy {
 public:
  // Called, from any thread, with one line on each connection that is refused or fails.
  using Reporter = std::function<void(const std::string&)>;

  DownloadProxy(Fd listener, DownloadPolicy policy, Reporter report);
  ~DownloadProxy();

  // Shutting it also cuts the connections that are open.
  void SetReach(NetworkPolicy network) { reach_ = network; }

  // Adds to the policy's allowed hosts.
  void Allow(const std::string& pattern);
  std::vector<std::string> allowed_hosts() const;

  // Whether it has let anything through.
  bool was_used() const { return was_used_; }

 private:
  void Accept();
  void Serve(const Fd& client);
  std::string ReadHead(const Fd& client) const;
  bool is_open() const { return reach_ != NetworkPolicy::kNowhere; }
  absl::Status Permit(const HostPort& destination) const;
  absl::StatusOr<Fd> Connect(const HostPort& destination, bool public_only) const;
  bool Send(const Fd& socket, absl::string_view bytes) const;
  void Splice(const Fd& client, const Fd& server) const;

  const Fd listener_;
  const DownloadPolicy policy_;
  mutable std::mutex mutex_;
  std::vector<std::string> allowed_hosts_ = policy_.allowed_hosts;  // Guarded by `mutex_`.
  const Reporter report_;
  std::atomic<NetworkPolicy> reach_ = NetworkPolicy::kNowhere;
  std::atomic<bool> was_used_ = false;
  std::atomic<bool> ending_ = false;
  std::thread acceptor_;
};

}  // namespace wheelfarm
