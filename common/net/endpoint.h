#pragma once

#include <string>

#include "common/net/address.h"

namespace wheelfarm {

inline constexpr const char* kWorkerKeyHeader = "worker-key";

// A coordinator, and what a client shows it.
struct Endpoint {
  HostPort address;
  // Each of the rest may be empty.
  std::string token;
  // With it the connection uses TLS, and the coordinator's certificate must come from one of these CAs.
  std::string ca_pem;
  std::string worker_key;
};

}  // namespace wheelfarm
