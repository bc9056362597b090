#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "common/base/certificates.h"
#include "common/base/network.h"
#include "coordinator/farm.h"

namespace wheelfarm {

// The coordinator's gRPC port: both services, reflection and health. Destroying it ends the calls in progress.
class RpcServer {
 public:
  // ALREADY_EXISTS if the port is busy.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Farm& farm, const HostPort& address,
                                                          const std::optional<ServerIdentity>& tls);
  virtual ~RpcServer() = default;

  virtual int port() const = 0;
};

}  // namespace wheelfarm
