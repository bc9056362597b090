#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>
#include <netdb.h>

#include <memory>
#include <string>

#include "common/base/files.h"

namespace wheelfarm {

struct HostPort {
  // Without the brackets of an IPv6 address.
  std::string host;
  int port = 0;

  // Takes HOST:PORT or [IPV6]:PORT, and HOST alone where `default_port` is not negative.
  static absl::StatusOr<HostPort> Parse(absl::string_view text, int default_port = -1);

  std::string ToString() const;
  bool IsLoopback() const;
  // Whether it means every address of the machine.
  bool IsWildcard() const;
};

// A host name in lower case, "*.DOMAIN" for the names under it, or "*" for all.
bool IsHostPattern(absl::string_view text);
bool MatchesHostPattern(absl::string_view host, absl::string_view pattern);

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

// At least one TCP address, or NOT_FOUND.
absl::StatusOr<AddressList> Resolve(const HostPort& address);

// Port 0 takes any free one. ALREADY_EXISTS if the port is busy.
absl::StatusOr<Fd> Listen(const HostPort& address);

int BoundPort(const Fd& socket);

std::string HostName();

}  // namespace wheelfarm
