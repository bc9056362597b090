// An HTTP/1.1 server that streams bodies both ways.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>

#include "common/http/messages.h"
#include "common/net/certificates.h"

struct MHD_Daemon;

namespace wheelfarm {

class HttpServer {
 public:
  // Called from many threads.
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  enum class Threads {
    // For many connections and a handler that waits only for the disk.
    kPool,
    // For few connections and a handler that waits for the network.
    kOnePerConnection,
  };

  // With `tls` it speaks only HTTPS.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(Fd listener, Threads threads, Handler handler,
                                                           const std::optional<ServerIdentity>& tls = {});
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  // Waits for running handlers.
  ~HttpServer();

 private:
  class Exchanges;

  explicit HttpServer(std::unique_ptr<Exchanges> exchanges);

  std::unique_ptr<Exchanges> exchanges_;
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace wheelfarm
