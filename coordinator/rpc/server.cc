#include "coordinator/rpc/server.h"

#include <absl/strings/match.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "common/rpc/locks.h"
#include "coordinator/rpc/serving.h"
#include "grpc/health/v1/health.pb.h"

namespace wheelfarm {
namespace {

// A message is parsed before its token is looked at, so this is kept to what a large batch or a backup needs.
constexpr int kMostMessageBytes = 16 << 20;
// For the buffers of all connections together.
constexpr std::size_t kMostBufferedBytes = std::size_t{2} << 30;
constexpr int kMostStreamsOfAConnection = 1000;

std::shared_ptr<grpc::ServerCredentials> Credentials(const std::optional<ServerIdentity>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificates});
  return grpc::SslServerCredentials(options);
}

// Reflection is gRPC's own service, and each of its streams takes a thread. This counts them like a stranger's calls.
class ReflectionLimit : public grpc::experimental::Interceptor {
 public:
  class Factory : public grpc::experimental::ServerInterceptorFactoryInterface {
   public:
    explicit Factory(Calls& calls) : calls_(calls) {}
    Interceptor* CreateServerInterceptor(grpc::experimental::ServerRpcInfo* call) override {
      const bool is_reflection = absl::StartsWith(absl::NullSafeStringView(call->method()), "/grpc.reflection.");
      return is_reflection ? new ReflectionLimit(calls_, *call->server_context()) : nullptr;
    }

   private:
    Calls& calls_;
  };

  ReflectionLimit(Calls& calls, grpc::ServerContextBase& context) : calls_(calls), context_(context) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* step) override {
    if (step->QueryInterceptionHookPoint(grpc::experimental::InterceptionHookPoints::POST_RECV_INITIAL_METADATA)) {
      ticket_ = calls_.Admit({.address = AddressOf(context_)}, nullptr);
      if (!ticket_.ok()) context_.TryCancel();
    }
    step->Proceed();
  }

 private:
  Calls& calls_;
  grpc::ServerContextBase& context_;
  absl::StatusOr<std::unique_ptr<Calls::Ticket>> ticket_;
};

class GrpcServer : public RpcServer {
 public:
  GrpcServer(const Farm& farm, const HostPort& address, const std::optional<ServerIdentity>& tls)
      : farm_service_(MakeFarmService(farm)), workers_service_(MakeWorkersService(farm)) {
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Otherwise two coordinators would share one port.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMostStreamsOfAConnection);
    builder.SetMaxReceiveMessageSize(kMostMessageBytes);
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(kMostBufferedBytes));
    std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> interceptors;
    interceptors.push_back(std::make_unique<ReflectionLimit::Factory>(farm.calls));
    builder.experimental().SetInterceptorCreators(std::move(interceptors));
    builder.AddListeningPort(address.ToString(), Credentials(tls), &port_);
    builder.RegisterService(farm_service_.get());
    builder.RegisterService(workers_service_.get());
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return;
    for (const char* service : {"wheelfarm.v1.Farm", "wheelfarm.v1.Workers"}) {
      server_->GetHealthCheckService()->SetServingStatus(service, true);
    }
  }

  ~GrpcServer() override {
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
  }

  int port() const override { return port_; }
  bool started() const { return server_ != nullptr; }

 private:
  std::unique_ptr<grpc::Service> farm_service_;
  std::unique_ptr<grpc::Service> workers_service_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Farm& farm, const HostPort& address,
                                                            const std::optional<ServerIdentity>& tls) {
  RETURN_IF_ERROR(Listen(address).status());  // gRPC would not say why it cannot listen.
  TurnOffDeadlockDetection();
  gpr_set_log_function([](gpr_log_func_args* entry) { spdlog::debug("gRPC: {}", entry->message); });
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::health::v1::HealthCheckRequest::descriptor();  // Links the descriptor in, for reflection.
  auto server = std::make_unique<GrpcServer>(farm, address, tls);
  if (!server->started()) return absl::AlreadyExistsError("cannot listen on " + address.ToString());
  return server;
}

}  // namespace wheelfarm
