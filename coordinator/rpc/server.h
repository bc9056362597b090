// The coordinator's gRPC port. This header does not include gRPC's, which are slow to compile.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>

#include "common/base/cancellation.h"
#include "common/net/address.h"
#include "common/net/certificates.h"
#include "coordinator/auth/rate_limiter.h"
#include "coordinator/auth/tokens.h"

namespace wheelfarm {

class Service;

// The services to which the functions of methods.h add their methods.
struct RpcServices {
  Service& farm;
  Service& workers;
  Service& helpers;
  // This has all the services of the Remote Execution API.
  Service& reapi;
};

// Serves those services, reflection and health. Destroying it ends the calls in progress.
class RpcServer {
 public:
  struct Options {
    HostPort address;
    std::optional<ServerIdentity> tls;
    const Tokens& tokens;
    RateLimiter& limiter;
    // A build makes far more calls than a person or a worker, so the Remote Execution API has limits of its own.
    RateLimiter& reapi_limiter;
    const CancellationToken& stop;
  };
  // Calls the functions of methods.h.
  using AddMethods = std::function<void(const RpcServices&)>;

  // Returns ALREADY_EXISTS if the port is busy.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Options& options, const AddMethods& add_methods);
  virtual ~RpcServer() = default;

  virtual int port() const = 0;
};

}  // namespace wheelfarm
