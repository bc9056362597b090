#include "coordinator/rpc/service.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/impl/codegen/method_handler.h>
#include <grpcpp/impl/codegen/server_callback_handlers.h>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/net/address.h"
#include "common/rpc/grpc_util.h"

namespace wheelfarm {
namespace {

namespace pb = google::protobuf;
using Wire = pb::internal::WireFormatLite;

// These are about what a message and a value take in memory, however few bytes they have.
constexpr int64_t kMessageCost = 256;
constexpr int64_t kValueCost = 64;
constexpr int64_t kMaxCost = 24 << 20;

// Takes each field's cost from `budget`. Returns false if that runs out, or the bytes are malformed.
//
// NOLINTNEXTLINE(misc-no-recursion): no message of the API contains its own type.
bool FitsBudget(const pb::Descriptor& type, pb::io::CodedInputStream& input, int64_t& budget) {
  for (uint32_t tag = input.ReadTag(); tag != 0; tag = input.ReadTag()) {
    const pb::FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    const bool is_message = field != nullptr && field->message_type() != nullptr &&
                            Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
    budget -= is_message ? kMessageCost : kValueCost;
    // A group could hide any number of fields, and the API has none.
    if (budget < 0 || Wire::GetTagWireType(tag) == Wire::WIRETYPE_START_GROUP) return false;
    if (is_message) {
      const auto outer = input.ReadLengthAndPushLimit();
      if (!FitsBudget(*field->message_type(), input, budget)) return false;
      input.PopLimit(outer);
    } else if (!Wire::SkipField(&input, tag)) {
      return false;
    }
  }
  return true;
}

// Returns the host that the call came from.
std::string AddressOf(const grpc::ServerContextBase& context) {
  const std::string peer = context.peer();  // It is like "ipv6:%5B::1%5D:4711".
  const std::size_t start = peer.find(':') + 1;
  return absl::StrReplaceAll(peer.substr(start, peer.rfind(':') - start),
                             {{"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}});
}

}  // namespace

absl::Status ParseWithin(std::size_t max_bytes, const grpc::ByteBuffer& bytes, pb::Message& message) {
  const auto refusal = [&](absl::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat("the ", message.GetDescriptor()->name(), " ", why));
  };
  if (bytes.Length() > max_bytes) return refusal(absl::StrCat("is over the limit of ", max_bytes >> 10, " KiB"));
  grpc::Slice slice;
  if (!bytes.DumpToSingleSlice(&slice).ok()) return refusal("cannot be read");
  const int size = static_cast<int>(slice.size());
  pb::io::CodedInputStream input(slice.begin(), size);
  int64_t budget = std::min(kMaxCost, 8 * static_cast<int64_t>(max_bytes));
  const bool fits = FitsBudget(*message.GetDescriptor(), input, budget);
  if (budget < 0) return refusal("has more fields than the limit; split it");
  return fits && message.ParseFromArray(slice.begin(), size) ? absl::OkStatus() : refusal("is malformed");
}

grpc::ByteBuffer BytesOf(const pb::Message& message) {
  const grpc::Slice slice(message.ByteSizeLong());
  message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));  // It is new, and nobody shares it.
  return {&slice, 1};
}

absl::string_view Metadata(const grpc::ServerContextBase& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  return found == context.client_metadata().end() ? "" : absl::string_view(found->second.data(), found->second.size());
}

absl::StatusOr<CallContext> Service::Admit(const Method& method, grpc::ServerContextBase& context) const {
  const absl::string_view authorization = method.permission ? Metadata(context, "authorization") : "";
  ASSIGN_OR_RETURN(Caller caller, tokens_.Identify(authorization));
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
  return paths_.emplace_back(absl::StrCat("/", name_, "/", method)).c_str();
}

}  // namespace wheelfarm
