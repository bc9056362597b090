// An HTTP/1.1 server that streams bodies both ways.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "common/base/certificates.h"
#include "common/base/files.h"
#include "common/http/ranges.h"

struct MHD_Daemon;

namespace wheelfarm {

struct HttpRequest {
  // HEAD arrives as GET.
  std::string method;
  // Decoded, without the query.
  std::string path;
  std::string authorization;
  std::string accept;
  std::string range;
  std::string if_range;
  // What the client announced; 0 if it did not.
  int64_t content_length = 0;
};

struct HttpResponse {
  static HttpResponse Text(int status, absl::string_view text);
  static HttpResponse Html(std::string html);
  static HttpResponse Bytes(std::string bytes);
  static HttpResponse File(Fd file);
  // Of a file that never changes: the range that the request asks for, or else all of it.
  static HttpResponse FileOrRange(Fd file, const std::string& sha256, const HttpRequest& request);
  // The nearest HTTP status, with the message as text.
  static HttpResponse FromStatus(const absl::Status& status);

  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  // Sent instead of `body` if it is valid: whole, or else that range.
  Fd file;
  std::optional<ByteRange> range;
};

// Takes a request's body. If the client goes away it is destroyed without Finish.
class HttpUpload {
 public:
  virtual ~HttpUpload() = default;
  // After an error the rest of the body is dropped, and the error is the response.
  virtual absl::Status Write(absl::string_view bytes) = 0;
  virtual HttpResponse Finish() = 0;
};

// Work that would hold up the other connections of a pool's thread, and so runs on another.
using HttpSlowWork = std::function<HttpResponse()>;

using HttpReply = std::variant<HttpResponse, std::unique_ptr<HttpUpload>, HttpSlowWork>;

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
