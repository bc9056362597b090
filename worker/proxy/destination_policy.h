// Decides where a sandbox's downloads may go: to the public web, and to no private host unless it is listed.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>
#include <vector>

#include "common/net/address.h"

namespace wheelfarm {

// The web proxy through which the worker's own network reaches the internet.
struct UpstreamProxy {
  // Parses http://[USER:PASSWORD@]HOST[:PORT]. Unlike in a Url, the scheme is optional and the password need not be
  // escaped. The error does not repeat the text, which may have a password.
  static absl::StatusOr<UpstreamProxy> Parse(absl::string_view url);

  HostPort address;
  // This is "USER:PASSWORD", or empty if the proxy needs none.
  std::string credentials;
};

struct DownloadPolicy {
  // Servers on the private network that any step which may download can reach, without the upstream proxy.
  std::vector<HostPort> private_hosts;
  // The host patterns for steps that may not reach the whole public web.
  std::vector<std::string> allowed_hosts;
  std::optional<UpstreamProxy> proxy;
};

// Returns whether `allowed` has the destination. A port of 0 in `allowed` means 80 and 443.
bool IsListedHost(const HostPort& destination, const std::vector<HostPort>& allowed);

inline bool IsWebPort(int port) { return port == 80 || port == 443; }

// Returns whether the host is localhost or a literal address that is not public. It does not look the name up.
bool IsObviouslyPrivate(const std::string& host);

// Returns whether the destination has a private address here, or a name that only a private network can have. This is
// for destinations that the upstream proxy will look up itself.
bool MayBePrivate(const HostPort& destination);

// Returns false for loopback, private, link-local, multicast and reserved addresses.
bool IsPublicAddress(const sockaddr& address);

// Returns whether this machine is attached to the address's network. Labs often have public addresses.
bool IsOnLocalNetwork(const sockaddr& address);

}  // namespace wheelfarm
