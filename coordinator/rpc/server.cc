#include "coordinator/rpc/server.h"

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "coordinator/rpc/serving.h"
#include "grpc/health/v1/health.pb.h"

namespace wheelfarm {
namespace {

// A batch of the most cells, each of the largest request.
constexpr int kMostMessageBytes = 68 << 20;

class GrpcServer : public RpcServer {
 public:
  GrpcServer(const Farm& farm, const HostPort& address)
      : farm_service_(MakeFarmService(farm)), workers_service_(MakeWorkersService(farm)) {
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Otherwise two coordinators would share one port.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.SetMaxReceiveMessageSize(kMostMessageBytes);
    builder.AddListeningPort(address.ToString(), grpc::InsecureServerCredentials(), &port_);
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

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Farm& farm, const HostPort& address) {
  RETURN_IF_ERROR(Listen(address).status());  // gRPC would not say why it cannot listen.
  gpr_set_log_function([](gpr_log_func_args* entry) { spdlog::debug("gRPC: {}", entry->message); });
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::health::v1::HealthCheckRequest::descriptor();  // Links the descriptor in, for reflection.
  auto server = std::make_unique<GrpcServer>(farm, address);
  if (!server->started()) return absl::AlreadyExistsError("cannot listen on " + address.ToString());
  return server;
}

}  // namespace wheelfarm
