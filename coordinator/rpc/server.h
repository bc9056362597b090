#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "common/net/address.h"
#include "common/net/certificates.h"
#include "coordinator/services/services.h"

namespace wheelfarm {

// The coordinator's gRPC port: both services, reflection and health. Destroying it ends the calls in progress.
class RpcServer {
 public:
  // ALREADY_EXISTS if the port is busy.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Services& farm, const HostPort& address,
                                                          const std::optional<ServerIdentity>& tls);
  virtual ~RpcServer() = default;

  virtual int port() const = 0;
};

}  // namespace wheelfarm
