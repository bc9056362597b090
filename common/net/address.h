// Network addresses, host patterns and listening sockets.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>
#include <netdb.h>

#include <memory>
#include <string>

#include "common/base/files.h"

namespace wheelfarm {

// A TCP address, as a host name or an IP address, and a port.
struct HostPort {
  // An IPv6 address is stored without its brackets.
  std::string host;
  int port = 0;

  // Parses HOST:PORT or [IPV6]:PORT. HOST alone is accepted if `default_port` is not negative.
  static absl::StatusOr<HostPort> Parse(absl::string_view text, int default_port = -1);

  std::string ToString() const;
  bool IsLoopback() const;
  // Returns whether the host stands for every address of the machine.
  bool IsWildcard() const;
};

// Returns whether `text` is a host name in lower case, "*.DOMAIN" for every name under a domain, or "*" for every host.
bool IsHostPattern(absl::string_view text);
bool MatchesHostPattern(absl::string_view host, absl::string_view pattern);

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

// Looks up the host. Returns at least one TCP address, or NOT_FOUND.
absl::StatusOr<AddressList> ResolveAddress(const HostPort& address);

// Returns a listening socket. Port 0 takes any free port. Returns ALREADY_EXISTS if the port is in use.
absl::StatusOr<Fd> Listen(const HostPort& address);

int BoundPort(const Fd& socket);

std::string HostName();

inline constexpr const char* kWorkerKeyHeader = "worker-key";

// A coordinator's address, and the credentials that a client presents to it.
struct Endpoint {
  HostPort address;
  // Each of the remaining fields may be empty.
  std::string token;
  // If this is set, the connection uses TLS, and the coordinator's certificate must come from one of these CAs.
  std::string ca_pem;
  std::string worker_key;
};

}  // namespace wheelfarm
