// Where a sandbox's downloads may go: the web on the internet, and none of the lab unless it is named.
#pragma once

#include <sys/socket.h>

#include <vector>

#include "common/base/network.h"

namespace wheelfarm {

// A port of 0 in `allowed` means 80 and 443.
bool IsNamedHost(const HostPort& destination, const std::vector<HostPort>& allowed);

inline bool IsWebPort(int port) { return port == 80 || port == 443; }

// False for loopback, private, link-local, multicast and reserved addresses.
bool IsPublicAddress(const sockaddr& address);

// Whether it is on a network that this machine is attached to. Labs often have public addresses.
bool IsOnLocalNetwork(const sockaddr& address);

}  // namespace wheelfarm
