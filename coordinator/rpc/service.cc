#include "coordinator/rpc/service.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <grpcpp/impl/codegen/method_handler.h>
#include <grpcpp/impl/codegen/server_callback_handlers.h>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/net/address.h"
#include "common/rpc/grpc_util.h"

namespace wheelfarm {
namespace {

// Returns the host that the call came from.
std::string AddressOf(const grpc::ServerContextBase& context) {
  const std::string peer = context.peer();  // It is like "ipv6:%5B::1%5D:4711".
  const std::size_t start = peer.find(':') + 1;
  return absl::StrReplaceAll(peer.substr(start, peer.rfind(':') - start),
                             {{"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}});
}

}  // namespace

absl::string_view Metadata(const grpc::ServerContextBase& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  return found == context.client_metadata().end() ? "" : absl::string_view(found->second.data(), found->second.size());
}

absl::StatusOr<CallContext> Service::Admit(const Method& method, grpc::ServerContextBase& context) const {
  const absl::string_view authorization = method.permission || identify_ ? Metadata(context, "authorization") : "";
  ASSIGN_OR_RETURN(Caller caller, identify_ ? identify_(authorization) : tokens_.Identify(authorization));
  if (method.permission) RETURN_IF_ERROR(tokens_.Require(*method.permission, caller));
  caller.address = AddressOf(context);
  caller.check_connected = [&context] {
    return context.IsCancelled() ? absl::CancelledError("the caller has gone") : absl::OkStatus();
  };
  if (method.permission == Permission::kWork) {
    const absl::string_view key = Metadata(context, kWorkerKeyHeader);
    if (!IsValidName(key))
      return absl::InvalidArgumentError("a worker's call needs the metadata worker-key, of 1 to 64 letters and digits");
    caller.worker_id = Sha256Hex(key).substr(0, 32);
  }
  const auto cancel = [&context] { context.TryCancel(); };
  ASSIGN_OR_RETURN(std::unique_ptr<RateLimiter::Permit> permit,
                   limiter_.Admit(caller, cancel, method.length == Method::kShort));
  // The token may have been revoked just before the call had a permit to be cancelled by.
  if (method.length == Method::kCancellable) RETURN_IF_ERROR(tokens_.Identify(authorization).status());
  return CallContext{std::move(caller), std::move(permit), method.max_bytes, &context};
}

absl::Status Service::CheckTokenStillValid(const CallContext& call) const {
  return tokens_.Identify(Metadata(*call.context, "authorization")).status();
}

absl::StatusOr<bool> CallContext::Receive(google::protobuf::Message& message) const {
  const AnonymousReads::Slot slot = caller.name.empty() ? anonymous_reads->Await(*context, caller.address) : nullptr;
  grpc::ByteBuffer bytes;
  if (!permit->AwaitClient([&] { return stream->Read(&bytes); })) {
    RETURN_IF_ERROR(caller.check_connected());
    return false;
  }
  RETURN_IF_ERROR(ParseWithin(max_bytes, bytes, message));
  return true;
}

absl::Status CallContext::Send(const google::protobuf::Message& message) const {
  const bool is_sent = permit->AwaitClient([&] { return stream->Write(BytesOf(message)); });
  return is_sent ? absl::OkStatus() : absl::CancelledError("the caller has gone");
}

absl::Status CallContext::Reply(const google::protobuf::Message& response) const {
  stream->WriteLast(BytesOf(response), grpc::WriteOptions());  // It goes out with the status.
  return absl::OkStatus();
}

void Service::AddRaw(const Method& method, std::function<absl::Status(const CallContext&)> handler) {
  const auto serve = [this, method, handler = std::move(handler)](
                         Service*, grpc::ServerContext* context,
                         grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>* stream) {
    absl::StatusOr<CallContext> call = Admit(method, *context);
    if (!call.ok()) return ToGrpc(call.status());
    call->stream = stream;
    call->anonymous_reads = &anonymous_reads_;
    return ToGrpc(handler(*call));
  };
  AddMethod(new grpc::internal::RpcServiceMethod(
      PathOf(method.name), grpc::internal::RpcMethod::BIDI_STREAMING,
      new grpc::internal::BidiStreamingHandler<Service, grpc::ByteBuffer, grpc::ByteBuffer>(serve, this)));
}

void Service::AddWithoutThread(const char* name, std::function<RawReactor*(grpc::CallbackServerContext*)> handler) {
  AddMethod(new grpc::internal::RpcServiceMethod(PathOf(name), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
  MarkMethodRawCallback(
      static_cast<int>(paths_.size()) - 1,
      new grpc::internal::CallbackBidiHandler<grpc::ByteBuffer, grpc::ByteBuffer>(std::move(handler)));
}

const char* Service::PathOf(const char* method) {
  return paths_.emplace_back(name_.empty() ? method : absl::StrCat("/", name_, "/", method)).c_str();
}

}  // namespace wheelfarm
