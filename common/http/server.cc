#include "common/http/server.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <microhttpd.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "common/http/slow_lane.h"

namespace wheelfarm {
namespace {

constexpr unsigned kMostPooledConnections = 20000;
// So that one machine cannot take them all. Fifty busy workers can still share an address.
constexpr unsigned kMostFromOneAddress = 5000;
// Bazel opens up to 100.
constexpr unsigned kMostThreadedConnections = 256;
constexpr unsigned kIdleSeconds = 300;
// Up to this, the body of a refused request is read and dropped, which keeps its connection usable.
constexpr int64_t kMostDroppedBytes = 16 << 20;
// The library clears all of it after each request and receives into half, so more slows small requests and less slows
// large uploads.
constexpr std::size_t kConnectionBytes = 32 << 10;

MHD_Result Send(MHD_Connection* connection, HttpResponse response) {
  MHD_Response* reply = nullptr;
  if (response.file.valid()) {
    const absl::StatusOr<int64_t> size = response.range ? response.range->size : FileSize(response.file);
    const int64_t offset = response.range ? response.range->offset : 0;
    if (size.ok()) reply = MHD_create_response_from_fd_at_offset64(*size, response.file.get(), offset);
    if (reply != nullptr) response.file.Release();
  } else {
    auto* body = new std::string(std::move(response.body));
    const auto release = [](void* text) { delete static_cast<std::string*>(text); };
    reply = MHD_create_response_from_buffer_with_free_callback_cls(body->size(), body->data(), release, body);
    if (reply == nullptr) release(body);
  }
  if (reply == nullptr) return MHD_NO;
  MHD_add_response_header(reply, "X-Content-Type-Options", "nosniff");
  for (const auto& [name, value] : response.headers) MHD_add_response_header(reply, name.c_str(), value.c_str());
  const MHD_Result result = MHD_queue_response(connection, response.status, reply);
  MHD_destroy_response(reply);
  return result;
}

HttpRequest RequestOn(MHD_Connection* connection, const char* method, const char* path) {
  const auto header = [connection](const char* name) {
    return absl::NullSafeStringView(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name));
  };
  HttpRequest request{.method = absl::string_view(method) == "HEAD" ? "GET" : method,
                      .path = path,
                      .authorization = std::string(header("Authorization")),
                      .accept = std::string(header("Accept")),
                      .range = std::string(header("Range")),
                      .if_range = std::string(header("If-Range"))};
  if (!absl::SimpleAtoi(header("Content-Length"), &request.content_length) || request.content_length < 0) {
    request.content_length = 0;
  }
  return request;
}

void OnRequestEnd(void* /*unused*/, MHD_Connection* /*connection*/, void** state, MHD_RequestTerminationCode /*why*/) {
  delete static_cast<HttpReply*>(std::exchange(*state, nullptr));
}

int HttpStatusFor(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kOk:
      return MHD_HTTP_OK;
    case absl::StatusCode::kInvalidArgument:
      return MHD_HTTP_BAD_REQUEST;
    case absl::StatusCode::kUnauthenticated:
      return MHD_HTTP_UNAUTHORIZED;
    case absl::StatusCode::kPermissionDenied:
      return MHD_HTTP_FORBIDDEN;
    case absl::StatusCode::kNotFound:
      return MHD_HTTP_NOT_FOUND;
    case absl::StatusCode::kUnimplemented:
      return MHD_HTTP_METHOD_NOT_ALLOWED;
    case absl::StatusCode::kResourceExhausted:
      return MHD_HTTP_INSUFFICIENT_STORAGE;
    default:
      return MHD_HTTP_INTERNAL_SERVER_ERROR;
  }
}

}  // namespace

// Takes each request from its headers to its response.
class HttpServer::Exchanges {
 public:
  Exchanges(Handler handler, Threads threads) : handler_(std::move(handler)), threads_(threads) {}

  // Called once for the headers, once for each piece of the body, and at its end. Answering only at the end keeps the
  // connection usable.
  static MHD_Result OnRequest(void* self, MHD_Connection* connection, const char* path, const char* method,
                              const char* /*version*/, const char* body, std::size_t* body_size, void** state) {
    Exchanges& exchanges = *static_cast<Exchanges*>(self);
    if (*state == nullptr) {
      const HttpRequest request = RequestOn(connection, method, path);
      auto* reply = new HttpReply(exchanges.handler_(request));
      *state = reply;
      const bool is_refused =
          std::holds_alternative<HttpResponse>(*reply) && request.content_length > kMostDroppedBytes;
      return is_refused ? exchanges.Answer(connection, *reply) : MHD_YES;
    }
    HttpReply& reply = *static_cast<HttpReply*>(*state);
    if (*body_size == 0) return exchanges.Answer(connection, reply);
    if (const auto* upload = std::get_if<std::unique_ptr<HttpUpload>>(&reply)) {
      const absl::Status status = (*upload)->Write({body, *body_size});
      if (!status.ok()) reply = HttpResponse::FromStatus(status);
    }
    *body_size = 0;
    return MHD_YES;
  }

  // The library must not be stopped while a connection is suspended.
  void FinishSlowWork() { slow_lane_.Close(); }

 private:
  MHD_Result Answer(MHD_Connection* connection, HttpReply& reply) {
    if (auto* response = std::get_if<HttpResponse>(&reply)) return Send(connection, std::move(*response));
    if (auto* upload = std::get_if<std::unique_ptr<HttpUpload>>(&reply)) return Send(connection, (*upload)->Finish());
    if (threads_ == Threads::kOnePerConnection) return Send(connection, std::get<HttpSlowWork>(reply)());
    const bool is_taken = slow_lane_.Add([connection] { MHD_suspend_connection(connection); },
                                         [connection, &reply] {
                                           reply = std::get<HttpSlowWork>(reply)();
                                           MHD_resume_connection(connection);
                                         });
    return is_taken ? MHD_YES : MHD_NO;
  }

  const Handler handler_;
  const Threads threads_;
  SlowLane slow_lane_;
};

HttpResponse HttpResponse::Text(int status, absl::string_view text) {
  return {status, {{"Content-Type", "text/plain; charset=utf-8"}}, absl::StrCat(text, "\n"), Fd()};
}

HttpResponse HttpResponse::Html(std::string html) {
  return {MHD_HTTP_OK, {{"Content-Type", "text/html; charset=utf-8"}}, std::move(html), Fd()};
}

HttpResponse HttpResponse::Bytes(std::string bytes) {
  return {MHD_HTTP_OK, {{"Content-Type", "application/octet-stream"}}, std::move(bytes), Fd()};
}

HttpResponse HttpResponse::File(Fd file) {
  return {MHD_HTTP_OK, {{"Content-Type", "application/octet-stream"}}, "", std::move(file)};
}

HttpResponse HttpResponse::FileOrRange(Fd file, const std::string& sha256, const HttpRequest& request) {
  const absl::StatusOr<int64_t> size = FileSize(file);
  if (!size.ok()) return FromStatus(size.status());
  const std::string tag = "\"" + sha256 + "\"";
  HttpResponse response = File(std::move(file));
  if (request.if_range.empty() || request.if_range == tag) response.range = ParseRange(request.range, *size);
  if (const std::optional<ByteRange> range = response.range; range && range->size == 0) {
    response = Text(MHD_HTTP_RANGE_NOT_SATISFIABLE, "the range is past the file's end");
    response.headers["Content-Range"] = absl::StrCat("bytes */", *size);
  } else if (range) {
    response.status = MHD_HTTP_PARTIAL_CONTENT;
    response.headers["Content-Range"] =
        absl::StrCat("bytes ", range->offset, "-", range->offset + range->size - 1, "/", *size);
  }
  response.headers["Accept-Ranges"] = "bytes";
  response.headers["ETag"] = tag;
  return response;
}

HttpResponse HttpResponse::FromStatus(const absl::Status& status) {
  HttpResponse response = Text(HttpStatusFor(status.code()), status.message());
  if (absl::IsUnauthenticated(status)) response.headers["WWW-Authenticate"] = "Basic realm=\"wheelfarm\"";
  return response;
}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Fd listener, Threads threads, Handler handler,
                                                              const std::optional<ServerIdentity>& tls) {
  std::unique_ptr<HttpServer> server(new HttpServer(std::make_unique<Exchanges>(std::move(handler), threads)));
  const bool pool = threads == Threads::kPool;
  const unsigned flags = MHD_USE_ITC | (tls ? MHD_USE_TLS : 0) |
                         (pool ? MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME
                               : MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION);
  // More threads than cores cost a tenth of the rate of small requests.
  const unsigned pool_size = std::clamp(std::thread::hardware_concurrency(), 2U, 16U);
  const auto text = [](MHD_OPTION option, const char* value) {
    return MHD_OptionItem{option, 0, const_cast<char*>(value)};  // The library only reads it.
  };
  std::vector<MHD_OptionItem> more;
  if (pool)
    more = {{MHD_OPTION_THREAD_POOL_SIZE, pool_size}, {MHD_OPTION_PER_IP_CONNECTION_LIMIT, kMostFromOneAddress}};
  if (tls) {
    more.insert(more.end(), {text(MHD_OPTION_HTTPS_MEM_CERT, tls->certificates.c_str()),
                             text(MHD_OPTION_HTTPS_MEM_KEY, tls->key.c_str()),
                             text(MHD_OPTION_HTTPS_PRIORITIES, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1")});
  }
  more.push_back({MHD_OPTION_END});
  server->daemon_ =
      MHD_start_daemon(flags, 0, nullptr, nullptr, Exchanges::OnRequest, server->exchanges_.get(),             //
                       MHD_OPTION_LISTEN_SOCKET, listener.Release(),                                           //
                       MHD_OPTION_NOTIFY_COMPLETED, OnRequestEnd, nullptr,                                     //
                       MHD_OPTION_CONNECTION_LIMIT, pool ? kMostPooledConnections : kMostThreadedConnections,  //
                       MHD_OPTION_CONNECTION_TIMEOUT, pool ? kIdleSeconds : 0U,                                //
                       MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionBytes,                                   //
                       MHD_OPTION_ARRAY, more.data(), MHD_OPTION_END);
  if (server->daemon_ == nullptr)
    return absl::InternalError("cannot start an HTTP server; is the machine out of threads?");
  return server;
}

HttpServer::HttpServer(std::unique_ptr<Exchanges> exchanges) : exchanges_(std::move(exchanges)) {}

HttpServer::~HttpServer() {
  exchanges_->FinishSlowWork();
  if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
}

}  // namespace wheelfarm
