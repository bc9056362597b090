#pragma once

#include <string>

#include "common/net/address.h"

namespace wheelfarm {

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
