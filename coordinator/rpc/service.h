// A gRPC service that checks a call's token, permission and limits before it reads the call's request. gRPC's generated
// services read and parse first, so each method is served here as a raw stream, which is the same on the wire.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <google/protobuf/message.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>
#include <grpcpp/support/sync_stream.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/base/status.h"
#include "common/rpc/raw_messages.h"
#include "coordinator/auth/rate_limiter.h"
#include "coordinator/auth/tokens.h"
#include "coordinator/rpc/anonymous_reads.h"

namespace wheelfarm {

inline constexpr const char* kFarmService = "wheelfarm.v1.Farm";
inline constexpr const char* kWorkersService = "wheelfarm.v1.Workers";
inline constexpr const char* kHealthService = "grpc.health.v1.Health";
inline constexpr const char* kReflectionService = "grpc.reflection.v1alpha.ServerReflection";

struct Method {
  // A cancellable call is cancelled when its token is revoked.
  enum Length { kShort, kCancellable };

  const char* name;
  // It is absent if anyone may call the method.
  std::optional<Permission> permission;
  Length length = kShort;
  // This limits each message that the method receives.
  std::size_t max_bytes = 128 << 10;
};

// A call that has been admitted.
struct CallContext {
  // Returns false at the end of the caller's messages.
  absl::StatusOr<bool> Receive(google::protobuf::Message& message) const;
  absl::Status Send(const google::protobuf::Message& message) const;

  // Sends the call's one response.
  absl::Status Reply(const google::protobuf::Message& response) const;
  template <typename Message>
  absl::Status Reply(const absl::StatusOr<Message>& response) const {
    return response.ok() ? Reply(*response) : response.status();
  }

  Caller caller;
  std::unique_ptr<RateLimiter::Permit> permit;
  std::size_t max_bytes = 0;
  grpc::ServerContextBase* context = nullptr;
  // These two are null in a method without a thread.
  grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>* stream = nullptr;
  AnonymousReads* anonymous_reads = nullptr;
};

class Service : public grpc::Service {
 public:
  using RawReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

  // Returns the caller that an Authorization header names, or an error that ends the call.
  using Identifier = std::function<absl::StatusOr<Caller>(absl::string_view authorization)>;

  // `name` is the service's full name. If it is empty, each method's name is its whole path.
  Service(std::string name, const Tokens& tokens, RateLimiter& limiter, AnonymousReads& anonymous_reads)
      : name_(std::move(name)), tokens_(tokens), limiter_(limiter), anonymous_reads_(anonymous_reads) {}

  // Makes `identify` decide who may call the methods, in place of the farm's tokens and the methods' permissions.
  void IdentifyWith(Identifier identify) { identify_ = std::move(identify); }

  // Checks a call's token, permission and rate.
  absl::StatusOr<CallContext> Admit(const Method& method, grpc::ServerContextBase& context) const;
  // Returns UNAUTHENTICATED if the call's token has been revoked since the call was admitted.
  absl::Status CheckTokenStillValid(const CallContext& call) const;

  // The handler receives and sends the messages itself.
  void AddRaw(const Method& method, std::function<absl::Status(const CallContext&)> handler);

  // The handler takes the CallContext and the request, and sends any responses itself.
  template <typename Request, typename Handler>
  void AddStream(const Method& method, Handler handler) {
    AddRaw(method, [handler](const CallContext& call) -> absl::Status {
      Request request;
      ASSIGN_OR_RETURN(const bool has_request, call.Receive(request));
      return has_request ? handler(call, request) : absl::InvalidArgumentError("the call has no request");
    });
  }

  // The handler takes the Caller and the request, and returns the response or a StatusOr of it.
  template <typename Request, typename Handler>
  void Add(const Method& method, Handler handler) {
    AddStream<Request>(method, [handler](const CallContext& call, const Request& request) {
      return call.Reply(handler(call.caller, request));
    });
  }

  // This is for calls that wait without a thread. The handler must call Admit itself.
  void AddWithoutThread(const char* name, std::function<RawReactor*(grpc::CallbackServerContext*)> handler);

 private:
  const char* PathOf(const char* method);

  const std::string name_;
  const Tokens& tokens_;
  RateLimiter& limiter_;
  AnonymousReads& anonymous_reads_;
  Identifier identify_;
  // gRPC keeps pointers to these.
  std::deque<std::string> paths_;
};

void AddReflectionMethods(Service& service);

// Returns the value of the call's metadata with that key, or an empty string.
absl::string_view Metadata(const grpc::ServerContextBase& context, const char* key);

}  // namespace wheelfarm
