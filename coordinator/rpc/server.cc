#include "coordinator/rpc/server.h"

#include <absl/strings/match.h>
#include <grpc/support/log.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "common/rpc/grpc_util.h"
#include "coordinator/rpc/service.h"
#include "grpc/health/v1/health.pb.h"

namespace wheelfarm {
namespace {

// Each method has a limit of its own, which is at most this.
constexpr int kMaxMessageBytes = 16 << 20;
// This limits the buffers of all connections together. Past it, gRPC cancels calls.
constexpr std::size_t kMaxBufferedBytes = 512 << 20;
// What a caller can send of a message that is not yet being read. gRPC would raise it with the speed of the link.
constexpr int kWindowBytes = 1 << 20;
constexpr int kMaxStreamsOfAConnection = 1200;
constexpr std::size_t kMaxAnonymousReads = 4;
constexpr std::size_t kMaxReflectionReads = 2;

std::shared_ptr<grpc::ServerCredentials> Credentials(const std::optional<ServerIdentity>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificates});
  return grpc::SslServerCredentials(options);
}

void AddHealthMethods(Service& service, const CancellationToken& stop) {
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;
  static constexpr auto kAnswer = [](const Request& request) {
    const std::string& name = request.service();
    Response response;
    response.set_status(name.empty() || name == kFarmService || name == kWorkersService ? Response::SERVING
                                                                                        : Response::SERVICE_UNKNOWN);
    return response;
  };

  service.AddStream<Request>({"Check"}, [](const CallContext& call, const Request& request) {
    const Response response = kAnswer(request);
    return response.status() == Response::SERVING ? call.Reply(response) : absl::NotFoundError("no such service");
  });
  service.AddStream<Request>({"Watch"}, [&stop](const CallContext& call, const Request& request) {
    RETURN_IF_ERROR(call.Send(kAnswer(request)));
    while (!stop.Wait(absl::Milliseconds(500))) RETURN_IF_ERROR(call.caller.check_connected());
    return absl::UnavailableError("the coordinator is stopping");
  });
}

class GrpcServer : public RpcServer {
 public:
  GrpcServer(const Options& options, const AddMethods& add_methods)
      : farm_(kFarmService, options.tokens, options.limiter, anonymous_reads_),
        workers_(kWorkersService, options.tokens, options.limiter, anonymous_reads_),
        helpers_("", options.tokens, options.limiter, anonymous_reads_),
        reapi_("", options.tokens, options.reapi_limiter, anonymous_reads_),
        health_(kHealthService, options.tokens, options.limiter, anonymous_reads_),
        reflection_(kReflectionService, options.tokens, options.limiter, reflection_reads_) {
    add_methods({farm_, workers_, helpers_, reapi_});
    AddHealthMethods(health_, options.stop);
    AddReflectionMethods(reflection_);
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Otherwise two coordinators would share one port.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxStreamsOfAConnection);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes);
    builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(kMaxBufferedBytes));
    RefuseCompression(builder);
    builder.AddListeningPort(options.address.ToString(), Credentials(options.tls), &port_);
    for (Service* service : {&farm_, &workers_, &helpers_, &reapi_, &health_, &reflection_})
      builder.RegisterService(service);
    server_ = builder.BuildAndStart();
  }

  ~GrpcServer() override {
    if (server_ != nullptr) server_->Shutdown(gpr_time_from_millis(100, GPR_TIMESPAN));
  }

  int port() const override { return port_; }
  bool started() const { return server_ != nullptr; }

 private:
  AnonymousReads anonymous_reads_{kMaxAnonymousReads};
  // Clients of reflection keep their streams open between requests, which must not delay other calls.
  AnonymousReads reflection_reads_{kMaxReflectionReads};
  Service farm_;
  Service workers_;
  Service helpers_;
  Service reapi_;
  Service health_;
  Service reflection_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Options& options, const AddMethods& add_methods) {
  const HostPort& address = options.address;
  RETURN_IF_ERROR(Listen(address).status());  // gRPC would not say why it cannot listen.
  TurnOffDeadlockDetection();
  gpr_set_log_function([](gpr_log_func_args* entry) { spdlog::debug("gRPC: {}", entry->message); });
  auto server = std::make_unique<GrpcServer>(options, add_methods);
  if (!server->started()) return absl::AlreadyExistsError("cannot listen on " + address.ToString());
  return server;
}

}  // namespace wheelfarm
