// A gRPC service that checks a call's token, right and limits before it reads the call's request. gRPC's generated
// services read and parse first, so each method is served here as a raw stream, which is the same on the wire.
#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/server_callback.h>
#include <grpcpp/support/sync_stream.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/base/status.h"
#include "coordinator/rpc/anonymous_reads.h"
#include "coordinator/services/services.h"

namespace wheelfarm {

struct Method {
  // A lasting call is cut off when its token is revoked.
  enum Length { kShort, kCancellable };

  const char* name;
  // Absent if anyone may.
  std::optional<Permission> right;
  Length length = kShort;
  // Of each message that it takes.
  std::size_t max_bytes = 128 << 10;
};

// A call that has been let in.
struct CallContext {
  static absl::StatusOr<CallContext> Begin(const Method& method, const Services& farm,
                                           grpc::ServerContextBase& context);

  // False at the end of the caller's messages.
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
  AnonymousReads* turns = nullptr;
};

class Service : public grpc::Service {
 public:
  using RawReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

  // `name` is the service's full name. Strangers are read in `turns`.
  Service(std::string name, const Services& farm, AnonymousReads& turns)
      : name_(std::move(name)), farm_(farm), turns_(turns) {}

  // The handler receives and sends the messages itself.
  void AddRaw(const Method& method, std::function<absl::Status(const CallContext&)> handler);

  // The handler takes the Visit and the request, and sends what it will.
  template <typename Request, typename Handler>
  void AddStream(const Method& method, Handler handler) {
    AddRaw(method, [handler](const CallContext& visit) -> absl::Status {
      Request request;
      ASSIGN_OR_RETURN(const bool has_request, visit.Receive(request));
      return has_request ? handler(visit, request) : absl::InvalidArgumentError("the call has no request");
    });
  }

  // The handler takes the Caller and the request, and returns the response or a StatusOr of it.
  template <typename Request, typename Handler>
  void Add(const Method& method, Handler handler) {
    AddStream<Request>(method, [handler](const CallContext& visit, const Request& request) {
      return visit.Reply(handler(visit.caller, request));
    });
  }

  // For calls that wait without a thread. The handler must let the call in itself.
  void AddWithoutThread(const char* name, std::function<RawReactor*(grpc::CallbackServerContext*)> handler);

 private:
  const char* PathOf(const char* method);

  const std::string name_;
  const Services& farm_;
  AnonymousReads& turns_;
  // gRPC keeps pointers to them.
  std::deque<std::string> paths_;
};

std::unique_ptr<Service> MakeFarmService(const Services& farm, AnonymousReads& turns);
std::unique_ptr<Service> MakeWorkersService(const Services& farm, AnonymousReads& turns);
std::unique_ptr<Service> MakeReflectionService(const Services& farm, AnonymousReads& turns);

// The host that the call came from.
std::string AddressOf(const grpc::ServerContextBase& context);

// Empty if the call lacks it.
absl::string_view Metadata(const grpc::ServerContextBase& context, const char* key);

}  // namespace wheelfarm
