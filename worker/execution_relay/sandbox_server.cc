#include "worker/execution_relay/sandbox_server.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <map>
#include <thread>

#include "common/base/cancellation.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/reapi/protocol.h"
#include "common/rpc/grpc_util.h"
#include "common/rpc/raw_messages.h"

namespace wheelfarm {
namespace {

constexpr int kMaxWorkingCalls = 32;
// Bazel opens a connection for every 100 calls.
constexpr std::size_t kMaxSandboxConnections = 500;
constexpr std::size_t kMaxSandboxBufferBytes = 512 << 20;

// Returns a number that tells a socket from a later one with the same descriptor, or 0 if the descriptor is closed.
ino_t InodeOf(int fd) {
  struct stat socket {};
  return fstat(fd, &socket) == 0 ? socket.st_ino : 0;
}

// Counts the calls that have a thread.
class CallCounts {
 public:
  explicit CallCounts(int max_waiting) : max_waiting_(max_waiting) {}

  void AwaitRoom() {
    const MutexLock lock(mutex_);
    changed_.Wait(mutex_, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return working_ < kMaxWorkingCalls; });
  }

  void AwaitNone() {
    const MutexLock lock(mutex_);
    changed_.Wait(mutex_, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return working_ + waiting_ == 0; });
  }

  // Returns false, and changes nothing, if there would be too many waiting calls.
  bool Add(int working, int waiting) {
    const MutexLock lock(mutex_);
    if (waiting_ + waiting > max_waiting_) return false;
    working_ += working;
    waiting_ += waiting;
    changed_.NotifyAll();
    return true;
  }

 private:
  const int max_waiting_;
  Mutex mutex_;
  CondVar changed_;
  int working_ ABSL_GUARDED_BY(mutex_) = 0;
  int waiting_ ABSL_GUARDED_BY(mutex_) = 0;
};

class GenericCall : public SandboxCall {
 public:
  explicit GenericCall(CallCounts& counts) : counts_(counts) {}

  ~GenericCall() override {
    events_.Shutdown();
    while (Await()) {
    }
  }

  // Waits for a call, and returns false if the server has shut down instead.
  bool Accept(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& arrivals) {
    service.RequestCall(&context_, &stream_, &events_, &arrivals, this);
    void* tag = nullptr;
    bool has_arrived = false;
    return arrivals.Next(&tag, &has_arrived) && has_arrived;
  }

  bool is_waiting() const { return is_waiting_; }
  const std::string& path() const override { return context_.method(); }

  absl::StatusOr<bool> Receive(google::protobuf::Message& message) override {
    grpc::ByteBuffer bytes;
    stream_.Read(&bytes, this);
    if (!Await()) return false;
    RETURN_IF_ERROR(ParseWithin(kMaxReapiMessageBytes, bytes, message));
    return true;
  }

  absl::Status Send(const google::protobuf::Message& message) override {
    stream_.Write(BytesOf(message), this);
    return Await() ? absl::OkStatus() : absl::CancelledError("the caller has gone");
  }

  absl::Status BeginWaiting() override {
    is_waiting_ = counts_.Add(-1, 1);
    return is_waiting_ ? absl::OkStatus() : absl::ResourceExhaustedError("the build has more actions than its --jobs");
  }

  void Finish(const absl::Status& status) override {
    if (std::exchange(is_finished_, true)) return;
    stream_.Finish(ToGrpc(status), this);
    Await();
  }

 private:
  bool Await() {
    void* tag = nullptr;
    bool has_succeeded = false;
    return events_.Next(&tag, &has_succeeded) && has_succeeded;
  }

  CallCounts& counts_;
  grpc::CompletionQueue events_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  bool is_waiting_ = false;
  bool is_finished_ = false;
};

class GenericServer : public SandboxServer {
 public:
  GenericServer(Fd listener, int max_waiting_calls, Handler handler, std::function<void()> tick)
      : listener_(std::move(listener)),
        handler_(std::move(handler)),
        tick_(std::move(tick)),
        counts_(max_waiting_calls) {
    grpc::ServerBuilder builder;
    builder.RegisterAsyncGenericService(&service_);
    builder.SetMaxReceiveMessageSize(kMaxReapiMessageBytes);
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(kMaxSandboxBufferBytes));
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    RefuseCompression(builder);
    arrivals_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return;
    connections_ = std::thread(&GenericServer::AcceptConnections, this);
    calls_ = std::thread(&GenericServer::AcceptCalls, this);
  }

  ~GenericServer() override {
    if (server_ == nullptr) return;
    shutdown_.Cancel();
    connections_.join();
    server_->Shutdown(gpr_time_0(GPR_CLOCK_MONOTONIC));
    calls_.join();
    counts_.AwaitNone();
    arrivals_->Shutdown();
    void* tag = nullptr;
    for (bool ok = false; arrivals_->Next(&tag, &ok);) {
    }
  }

  bool started() const { return server_ != nullptr; }

 private:
  // gRPC does not say when a connection ends, but it closes the descriptor.
  void AcceptConnections() {
    for (std::map<int, ino_t> open; !shutdown_.cancelled(); tick_()) {
      if (!WaitReadable(listener_, absl::Milliseconds(50))) continue;
      Fd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      std::erase_if(open, [](const auto& entry) { return InodeOf(entry.first) != entry.second; });
      if (!connection.valid() || open.size() == kMaxSandboxConnections) continue;
      const int on = 1;
      setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
      open[connection.get()] = InodeOf(connection.get());
      grpc::AddInsecureChannelFromFd(server_.get(), connection.Release());
    }
  }

  void AcceptCalls() {
    while (true) {
      counts_.AwaitRoom();
      auto call = std::make_unique<GenericCall>(counts_);
      if (!call->Accept(service_, *arrivals_)) return;
      counts_.Add(1, 0);
      std::thread([this, call = std::move(call)]() mutable {
        call->Finish(handler_(*call));
        const bool was_waiting = call->is_waiting();
        call.reset();
        counts_.Add(was_waiting ? 0 : -1, was_waiting ? -1 : 0);
      }).detach();
    }
  }

  Fd listener_;
  const Handler handler_;
  const std::function<void()> tick_;
  CallCounts counts_;
  CancellationToken shutdown_;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> arrivals_;
  std::unique_ptr<grpc::Server> server_;
  std::thread connections_;
  std::thread calls_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<SandboxServer>> SandboxServer::Start(Fd listener, int max_waiting_calls, Handler handler,
                                                                    std::function<void()> tick) {
  auto server =
      std::make_unique<GenericServer>(std::move(listener), max_waiting_calls, std::move(handler), std::move(tick));
  if (!server->started()) return absl::InternalError("cannot start the relay for remote execution");
  return server;
}

}  // namespace wheelfarm
