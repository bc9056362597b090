// Where a sandbox's downloads may go: the web on the internet, and none of the lab unless it is named.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>
#include <vector>

#include "common/net/address.h"

namespace wheelfarm {

// The lab's own web proxy.
struct LabProxy {
  // Takes http://[USER:PASSWORD@]HOST[:PORT], with or without the scheme. The error does not repeat the text.
  static absl::StatusOr<LabProxy> Parse(absl::string_view url);

  HostPort address;
  // "USER:PASSWORD", or empty.
  std::string credentials;
};

struct DownloadPolicy {
  // The lab's own servers. They are reached directly, by any step that may download.
  std::vector<HostPort> private_hosts;
  // Patterns, for the steps that may not reach all of the public web.
  std::vector<std::string> allowed_hosts;
  std::optional<LabProxy> proxy;
};

// A port of 0 in `allowed` means 80 and 443.
bool IsNamedHost(const HostPort& destination, const std::vector<HostPort>& allowed);

inline bool IsWebPort(int port) { return port == 80 || port == 443; }

// What can be told without looking the name up: it is localhost, or an address that is not public.
bool IsPlainlyPrivate(const std::string& host);

// For a destination that the lab's proxy will look up itself: whether it has a private address here, or a name that
// only a private network can have.
bool MayBeInLab(const HostPort& destination);

// False for loopback, private, link-local, multicast and reserved addresses.
bool IsPublicAddress(const sockaddr& address);

// Whether it is on a network that this machine is attached to. Labs often have public addresses.
bool IsOnLocalNetwork(const sockaddr& address);

}  // namespace wheelfarm
