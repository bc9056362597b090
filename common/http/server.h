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
  // The server calls the handler from many threads at once.
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  enum class Threads {
    // A pool of event threads suits many connections, and a handler that waits only for the disk.
    kPool,
    // A thread for each connection suits few connections, and a handler that waits for the network.
    kOnePerConnection,
  };

  // Starts serving on `listener`. With `tls`, the server speaks only HTTPS.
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
