#include "common/http/server.h"

#include <absl/strings/numbers.h>
#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <thread>
#include <vector>

#include "common/base/parallel.h"
#include "common/http/form.h"
#include "common/http/suspended_connections.h"

namespace wheelfarm {
namespace {

constexpr unsigned kMaxPooledConnections = 20000;
// This stops one machine from taking every connection. Fifty busy workers can still share an address.
constexpr unsigned kMaxFromOneAddress = 5000;
// Bazel opens up to 100 connections.
constexpr unsigned kMaxThreadedConnections = 256;
constexpr unsigned kIdleSeconds = 300;
// Up to this size, the body of a refused request is read and dropped, which leaves its connection usable.
constexpr int64_t kMaxDroppedBytes = 16 << 20;
// libmicrohttpd clears this buffer after each request and receives into half of it, so a larger one slows small
// requests and a smaller one slows large uploads.
constexpr std::size_t kConnectionBytes = 32 << 10;
constexpr int64_t kFilePieceBytes = 64 << 10;

class FileStream : public HttpStream {
 public:
  FileStream(Fd file, ByteRange range) : file_(std::move(file)), left_(range) {}

  absl::StatusOr<std::string> Next(bool may_wait) override {
    std::string piece(std::min(left_.size, kFilePieceBytes), '\0');
    if (piece.empty()) return absl::OutOfRangeError("the end");
    const iovec buffer{piece.data(), piece.size()};
    const ssize_t count = preadv2(file_.get(), &buffer, 1, left_.offset, may_wait ? 0 : RWF_NOWAIT);
    if (count <= 0)
      return may_wait ? absl::DataLossError("cannot read the file") : absl::UnavailableError("not in memory");
    piece.resize(count);
    left_ = {left_.offset + count, left_.size - count};
    return piece;
  }

 private:
  const Fd file_;
  ByteRange left_;
};

// The two places where a connection can wait while its body has nothing to send.
struct WaitQueues {
  SuspendedConnections& suspended;
  ThreadPool& lane;
};

// Passes the chunks of a stream to libmicrohttpd.
struct StreamedBody {
  static ssize_t Read(void* self, uint64_t /*offset*/, char* buffer, std::size_t capacity) {
    StreamedBody& body = *static_cast<StreamedBody*>(self);
    if (body.sent == body.piece.size()) {
      absl::StatusOr<std::string> next =
          body.awaited ? *std::exchange(body.awaited, {}) : body.stream->Next(/*may_wait=*/false);
      if (absl::IsUnavailable(next.status())) return body.Await() ? 0 : MHD_CONTENT_READER_END_WITH_ERROR;
      if (!next.ok())
        return absl::IsOutOfRange(next.status()) ? MHD_CONTENT_READER_END_OF_STREAM : MHD_CONTENT_READER_END_WITH_ERROR;
      body.piece = *std::move(next);
      body.sent = 0;
      if (body.piece.empty())
        return body.queues.suspended.Suspend(body.connection) ? 0 : MHD_CONTENT_READER_END_OF_STREAM;
    }
    const std::size_t size = body.piece.copy(buffer, capacity, body.sent);
    body.sent += size;
    return static_cast<ssize_t>(size);
  }

  bool Await() {
    return queues.lane.Add([this] { MHD_suspend_connection(connection); },
                           [this] {
                             awaited = stream->Next(/*may_wait=*/true);
                             MHD_resume_connection(connection);
                           });
  }

  std::unique_ptr<HttpStream> stream;
  MHD_Connection* connection;
  WaitQueues queues;
  std::optional<absl::StatusOr<std::string>> awaited;
  std::string piece;
  std::size_t sent = 0;
};

// Returns null if memory has run out, or if the file's size cannot be read.
MHD_Response* CreateResponse(MHD_Connection* connection, HttpResponse& response, WaitQueues queues) {
  uint64_t length = MHD_SIZE_UNKNOWN;
  if (response.file.valid()) {
    const absl::StatusOr<int64_t> size = response.range ? response.range->size : FileSize(response.file);
    if (!size.ok()) return nullptr;
    const int64_t offset = response.range ? response.range->offset : 0;
    if (!response.file_may_be_cold) {
      MHD_Response* reply = MHD_create_response_from_fd_at_offset64(*size, response.file.get(), offset);
      if (reply != nullptr) response.file.Release();
      return reply;
    }
    response.stream = std::make_unique<FileStream>(std::move(response.file), ByteRange{offset, *size});
    length = *size;
  }
  if (response.stream != nullptr) {
    auto* body = new StreamedBody{std::move(response.stream), connection, queues};
    const auto release = [](void* streamed) { delete static_cast<StreamedBody*>(streamed); };
    const std::size_t block = length == MHD_SIZE_UNKNOWN ? kConnectionBytes : kFilePieceBytes;
    MHD_Response* reply = MHD_create_response_from_callback(length, block, StreamedBody::Read, body, release);
    if (reply == nullptr) release(body);
    return reply;
  }
  auto* body = new std::string(std::move(response.body));
  const auto release = [](void* text) { delete static_cast<std::string*>(text); };
  MHD_Response* reply =
      MHD_create_response_from_buffer_with_free_callback_cls(body->size(), body->data(), release, body);
  if (reply == nullptr) release(body);
  return reply;
}

MHD_Result Send(MHD_Connection* connection, HttpResponse response, WaitQueues queues) {
  MHD_Response* reply = CreateResponse(connection, response, queues);
  if (reply == nullptr) return MHD_NO;
  MHD_add_response_header(reply, "X-Content-Type-Options", "nosniff");
  for (const auto& [name, value] : response.headers) MHD_add_response_header(reply, name.c_str(), value.c_str());
  const MHD_Result result = MHD_queue_response(connection, response.status, reply);
  MHD_destroy_response(reply);
  return result;
}

HttpFields FieldsOf(MHD_Connection* connection, MHD_ValueKind kind) {
  const auto add = [](void* to, MHD_ValueKind, const char* name, std::size_t name_size, const char* value,
                      std::size_t value_size) {
    static_cast<HttpFields*>(to)->push_back({{name, name_size}, {value == nullptr ? "" : value, value_size}});
    return MHD_YES;
  };
  HttpFields fields;
  MHD_get_connection_values_n(connection, kind, add, &fields);
  return fields;
}

std::string AddressOf(MHD_Connection* connection) {
  const sockaddr* address = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
  std::array<char, NI_MAXHOST> host{};
  const socklen_t size = address->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
  return getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) == 0 ? host.data() : "";
}

HttpRequest RequestOn(MHD_Connection* connection, const char* method, const char* path) {
  const auto header = [connection](const char* name) {
    return absl::NullSafeStringView(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name));
  };
  HttpRequest request{.method = absl::string_view(method) == "HEAD" ? "GET" : method,
                      .is_head = absl::string_view(method) == "HEAD",
                      .path = path,
                      .query = FieldsOf(connection, MHD_GET_ARGUMENT_KIND),
                      .cookies = FieldsOf(connection, MHD_COOKIE_KIND),
                      .address = AddressOf(connection),
                      .authorization = std::string(header("Authorization")),
                      .accept = std::string(header("Accept")),
                      .range = std::string(header("Range")),
                      .if_range = std::string(header("If-Range")),
                      .host = std::string(header("Host")),
                      .origin = std::string(header("Origin")),
                      .last_event_id = std::string(header("Last-Event-ID"))};
  if (!absl::SimpleAtoi(header("Content-Length"), &request.content_length) || request.content_length < 0) {
    request.content_length = 0;
  }
  return request;
}

// The state of one request, from its headers to its response.
struct Exchange {
  HttpUpload* upload() {
    auto* pointer = std::get_if<std::unique_ptr<HttpUpload>>(&reply);
    return pointer == nullptr ? nullptr : pointer->get();
  }

  absl::Status Consume(absl::string_view body) {
    if (upload() != nullptr) return upload()->Write(body);
    return form == nullptr ? absl::OkStatus() : form->Read(body);
  }

  void RefuseUnless(const absl::Status& status) {
    if (status.ok()) return;
    reply = HttpResponse::FromStatus(status);
    form.reset();
  }

  HttpResponse RunBlockingHandler() {
    return std::get<BlockingHandler>(reply).run(form == nullptr ? HttpFields() : form->Finish());
  }

  HttpReply reply;
  std::unique_ptr<FormReader> form;
};

void OnRequestEnd(void* /*unused*/, MHD_Connection* /*connection*/, void** state, MHD_RequestTerminationCode /*why*/) {
  delete static_cast<Exchange*>(std::exchange(*state, nullptr));
}

}  // namespace

// Takes each request from its headers to its response.
class HttpServer::Exchanges {
 public:
  Exchanges(Handler handler, Threads threads) : handler_(std::move(handler)), threads_(threads) {}

  // libmicrohttpd calls this once for the headers, once for each chunk of the body, and once at the body's end.
  // Answering only at the end leaves the connection usable.
  static MHD_Result OnRequest(void* self, MHD_Connection* connection, const char* path, const char* method,
                              const char* /*version*/, const char* body, std::size_t* body_size, void** state) {
    Exchanges& exchanges = *static_cast<Exchanges*>(self);
    if (*state == nullptr) {
      const HttpRequest request = RequestOn(connection, method, path);
      auto* exchange = new Exchange{exchanges.handler_(request)};
      *state = exchange;
      if (const auto* work = std::get_if<BlockingHandler>(&exchange->reply);
          work != nullptr && work->form_limits != nullptr) {
        exchange->form = std::make_unique<FormReader>(connection, *work->form_limits);
        exchange->RefuseUnless(exchange->form->CheckSize(request.content_length));
      }
      const bool is_refused =
          std::holds_alternative<HttpResponse>(exchange->reply) && request.content_length > kMaxDroppedBytes;
      return is_refused ? exchanges.Respond(connection, *exchange) : MHD_YES;
    }
    Exchange& exchange = *static_cast<Exchange*>(*state);
    if (*body_size == 0) return exchanges.Respond(connection, exchange);
    if (exchange.upload() != nullptr && !exchange.upload()->TryReserveSpace(*body_size))
      return exchanges.AwaitSpace(connection, exchange, *body_size);
    exchange.RefuseUnless(exchange.Consume({body, *body_size}));
    *body_size = 0;
    return MHD_YES;
  }

  // The library must not be stopped while a connection is suspended.
  void ResumeAll() {
    for (ThreadPool& lane : lanes_) lane.Close();
    suspended_.Close();
  }

 private:
  // The library offers the same bytes again once the connection is resumed.
  MHD_Result AwaitSpace(MHD_Connection* connection, Exchange& exchange, std::size_t bytes) {
    const auto reserve = [connection, &exchange, bytes] {
      exchange.RefuseUnless(exchange.upload()->ReserveSpace(bytes));
      MHD_resume_connection(connection);
    };
    const auto suspend = [connection] { MHD_suspend_connection(connection); };
    return lanes_.at(BlockingHandler::kDisk).Add(suspend, reserve) ? MHD_YES : MHD_NO;
  }

  MHD_Result Respond(MHD_Connection* connection, Exchange& exchange) {
    const WaitQueues queues{suspended_, lanes_.at(BlockingHandler::kBodies)};
    if (auto* response = std::get_if<HttpResponse>(&exchange.reply))
      return Send(connection, std::move(*response), queues);
    if (exchange.upload() != nullptr) return Send(connection, exchange.upload()->Finish(), queues);
    if (threads_ == Threads::kOnePerConnection) return Send(connection, exchange.RunBlockingHandler(), queues);
    ThreadPool& lane = lanes_.at(std::get<BlockingHandler>(exchange.reply).lane);
    const bool is_queued = lane.Add([connection] { MHD_suspend_connection(connection); },
                                    [connection, &exchange] {
                                      exchange.reply = exchange.RunBlockingHandler();
                                      MHD_resume_connection(connection);
                                    });
    return is_queued ? MHD_YES : MHD_NO;
  }

  const Handler handler_;
  const Threads threads_;
  std::array<ThreadPool, BlockingHandler::kLanes> lanes_;
  SuspendedConnections suspended_;
};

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
  std::vector<MHD_OptionItem> options;
  if (pool)
    options = {{MHD_OPTION_THREAD_POOL_SIZE, pool_size}, {MHD_OPTION_PER_IP_CONNECTION_LIMIT, kMaxFromOneAddress}};
  if (tls) {
    options.insert(options.end(), {text(MHD_OPTION_HTTPS_MEM_CERT, tls->certificates.c_str()),
                                   text(MHD_OPTION_HTTPS_MEM_KEY, tls->key.c_str()),
                                   text(MHD_OPTION_HTTPS_PRIORITIES, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1")});
  }
  options.push_back({MHD_OPTION_END});
  server->daemon_ =
      MHD_start_daemon(flags, 0, nullptr, nullptr, Exchanges::OnRequest, server->exchanges_.get(),           //
                       MHD_OPTION_LISTEN_SOCKET, listener.Release(),                                         //
                       MHD_OPTION_NOTIFY_COMPLETED, OnRequestEnd, nullptr,                                   //
                       MHD_OPTION_CONNECTION_LIMIT, pool ? kMaxPooledConnections : kMaxThreadedConnections,  //
                       MHD_OPTION_CONNECTION_TIMEOUT, pool ? kIdleSeconds : 0U,                              //
                       MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionBytes,                                 //
                       MHD_OPTION_ARRAY, options.data(), MHD_OPTION_END);
  if (server->daemon_ == nullptr)
    return absl::InternalError("cannot start an HTTP server; is the machine out of threads?");
  return server;
}

HttpServer::HttpServer(std::unique_ptr<Exchanges> exchanges) : exchanges_(std::move(exchanges)) {}

HttpServer::~HttpServer() {
  exchanges_->ResumeAll();
  if (daemon_ == nullptr) return;
  // Stopping would shut the socket down, also for whoever has a copy of it.
  const Fd listener(MHD_quiesce_daemon(daemon_));
  MHD_stop_daemon(daemon_);
}

}  // namespace wheelfarm
