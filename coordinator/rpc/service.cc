#include "coordinator/rpc/service.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <grpcpp/impl/codegen/method_handler.h>
#include <grpcpp/impl/codegen/server_callback_handlers.h>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/net/endpoint.h"
#include "common/rpc/status.h"
#include "coordinator/rpc/messages.h"

namespace wheelfarm {

std::string AddressOf(const grpc::ServerContextBase& context) {
  const std::string peer = context.peer();  // "ipv4:10.0.0.1:4711", or "ipv6:%5B::1%5D:4711".
  const std::size_t start = peer.find(':') + 1;
  return absl::StrReplaceAll(peer.substr(start, peer.rfind(':') - start),
                             {{"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}});
}

absl::string_view Metadata(const grpc::ServerContextBase& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  return found == context.client_metadata().end() ? "" : absl::string_view(found->second.data(), found->second.size());
}

absl::StatusOr<CallContext> CallContext::Begin(const Method& method, const Services& farm,
                                               grpc::ServerContextBase& context) {
  const absl::string_view authorization = method.right ? Metadata(context, "authorization") : "";
  ASSIGN_OR_RETURN(Caller caller, farm.tokens.Identify(authorization));
  if (method.right) RETURN_IF_ERROR(farm.tokens.Require(*method.right, caller));
  caller.address = AddressOf(context);
  caller.check_connected = [&context] {
    return context.IsCancelled() ? absl::CancelledError("the caller has gone") : absl::OkStatus();
  };
  if (method.right == Permission::kWork) {
    const absl::string_view key = Metadata(context, kWorkerKeyHeader);
    if (!IsValidName(key))
      return absl::InvalidArgumentError("a worker's call needs the metadata worker-key, of 1 to 64 letters and digits");
    caller.worker_id = Sha256Hex(key).substr(0, 32);
  }
  const auto cut_off = [&context] { context.TryCancel(); };
  ASSIGN_OR_RETURN(std::unique_ptr<RateLimiter::Permit> permit,
                   farm.calls.Admit(caller, cut_off, method.length == Method::kShort));
  // It may have been revoked just before it had a ticket to be cut off by.
  if (method.length == Method::kCancellable) RETURN_IF_ERROR(farm.tokens.Identify(authorization).status());
  return CallContext{std::move(caller), std::move(permit), method.max_bytes, &context};
}

absl::StatusOr<bool> CallContext::Receive(google::protobuf::Message& message) const {
  const AnonymousReads::Turn turn = caller.name.empty() ? turns->Await(*context, caller.address) : nullptr;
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
    absl::StatusOr<CallContext> visit = CallContext::Begin(method, farm_, *context);
    if (!visit.ok()) return ToGrpc(visit.status());
    visit->stream = stream;
    visit->turns = &turns_;
    return ToGrpc(handler(*visit));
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
  return paths_.emplace_back(absl::StrCat("/", name_, "/", method)).c_str();
}

}  // namespace wheelfarm
