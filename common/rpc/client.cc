#include "common/rpc/client.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/impl/codegen/client_unary_call.h>
#include <grpcpp/security/credentials.h>
#include <unistd.h>

#include "common/base/digest.h"
#include "common/base/partial_file.h"
#include "common/rpc/grpc_util.h"

namespace wheelfarm {
namespace {

// gRPC's own resolver knows only DNS and /etc/hosts, so it misses the names of mDNS, LDAP and NIS. The variable is set
// before main, while there is no other thread.
// NOLINTNEXTLINE(concurrency-mt-unsafe)
[[maybe_unused]] const int kUsesSystemResolver = setenv("GRPC_DNS_RESOLVER", "native", /*overwrite=*/0);

std::shared_ptr<grpc::ChannelCredentials> Credentials(const std::string& ca_pem) {
  return ca_pem.empty() ? grpc::InsecureChannelCredentials() : grpc::SslCredentials({.pem_root_certs = ca_pem});
}

// gRPC tells these failures apart only in the text of its message.
std::string ConnectionAdvice(const Endpoint& endpoint, const std::string& message) {
  if (absl::StrContains(message, "not in peer certificate")) {
    return absl::StrCat("its certificate is not for ", endpoint.address.host,
                        "; use a name that it has, or add this one with 'wheelfarm admin certs'");
  }
  if (absl::StrContains(message, "Ssl handshake")) {
    return "TLS failed; check that it uses TLS, and that its certificate is in date and from the CA that was given";
  }
  const bool may_be_tls = endpoint.ca_pem.empty() && absl::StrContains(message, "Socket closed");
  return absl::StrCat("check that it is running and that this is its --grpc address",
                      may_be_tls ? "; if it uses TLS, run 'wheelfarm login', or give its CA's file with WHEELFARM_CA "
                                   "or a worker's --coordinator-ca"
                                 : "");
}

gpr_timespec DeadlineAfter(absl::Duration time) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_millis(absl::ToInt64Milliseconds(time), GPR_TIMESPAN));
}

// A connection is set up only while some thread waits on the channel, and a call on a broken one fails without waiting.
// gRPC then looks at it every five seconds, at which pace a TLS handshake times out, again and again.
void DriveReconnect(grpc::Channel& channel, const CancellationToken& stop) {
  constexpr int kSlices = 10;
  for (int slice = 0; slice < kSlices && !stop.cancelled(); ++slice) {
    const grpc_connectivity_state state = channel.GetState(/*try_to_connect=*/false);
    if (state != GRPC_CHANNEL_TRANSIENT_FAILURE) return;
    channel.WaitForStateChange(state, DeadlineAfter(absl::Milliseconds(100)));
  }
}

}  // namespace

Connection::Connection(Endpoint endpoint) : Endpoint(std::move(endpoint)) {
  TurnOffDeadlockDetection();
  gpr_set_log_function([](gpr_log_func_args*) {});  // Failures reach the caller as statuses.
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);  // A lab's web proxy is not the way to its own coordinator.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 200);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);  // Despite its name, the time allowed for connecting.
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  // A watch can be silent for hours, so only pings show that the link is gone.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetMaxReceiveMessageSize(64 << 20);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // Each has its own socket.
  channel = grpc::CreateCustomChannel("dns:///" + address.ToString(), Credentials(ca_pem), arguments);
}

Call::Call(const Connection& connection, const CancellationToken& stop, absl::Duration timeout)
    : connection_(connection), stop_(stop), cancel_on_stop_(stop, [this] { context_.TryCancel(); }) {
  DriveReconnect(*connection.channel, stop);
  if (!connection.token.empty()) context_.AddMetadata("authorization", "Bearer " + connection.token);
  if (!connection.worker_key.empty()) context_.AddMetadata(kWorkerKeyHeader, connection.worker_key);
  if (timeout != absl::InfiniteDuration()) context_.set_deadline(DeadlineAfter(timeout));
}

absl::Status Call::Outcome(const grpc::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  if (stop_.cancelled()) return absl::CancelledError("interrupted");
  const std::string address = connection_.address.ToString();
  switch (status.error_code()) {
    case grpc::StatusCode::CANCELLED:
    case grpc::StatusCode::UNAVAILABLE:
    case grpc::StatusCode::DEADLINE_EXCEEDED:
    case grpc::StatusCode::UNKNOWN:
      return absl::UnavailableError(absl::StrCat("cannot reach a coordinator at ", address, "; ",
                                                 ConnectionAdvice(connection_, status.error_message())));
    case grpc::StatusCode::UNIMPLEMENTED:
      return absl::UnavailableError(absl::StrCat(
          "the server at ", address, " does not know this call; check the address, or upgrade the coordinator"));
    default:
      return FromGrpc(status);
  }
}

absl::Status Call::UnaryAt(const char* path, const google::protobuf::MessageLite& request,
                           google::protobuf::MessageLite& response) {
  const grpc::internal::RpcMethod method(path, grpc::internal::RpcMethod::NORMAL_RPC);
  return Outcome(grpc::internal::BlockingUnaryCall(connection_.channel.get(), method, &context_, request, &response));
}

absl::StatusOr<std::string> Call::SendFile(const fs::path& path, StartUpload start, const v1::Blob& sent) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  if (lseek(file.get(), sent.size_bytes(), SEEK_SET) < 0) return SystemError(errno, "cannot read " + path.string());
  v1::Blob stored;
  const std::unique_ptr<grpc::ClientWriter<v1::Chunk>> writer = start(&stored);
  v1::Chunk chunk;
  chunk.set_sha256(sent.sha256());
  chunk.set_offset(sent.size_bytes());
  bool stream_ended = !writer->Write(chunk);
  chunk.Clear();
  Sha256 hash;
  const absl::Status read = ReadInChunks(file, [&](absl::string_view piece) {
    if (sent.sha256().empty()) hash.Add(piece);
    chunk.set_data(piece.data(), piece.size());
    stream_ended = stream_ended || !writer->Write(chunk);
    return stream_ended ? absl::DataLossError("the coordinator ended the upload early") : absl::OkStatus();
  });
  if (!read.ok() && !stream_ended) {
    context_.TryCancel();
    writer->Finish();
    return read;
  }
  writer->WritesDone();
  RETURN_IF_ERROR(Outcome(writer->Finish()));
  RETURN_IF_ERROR(read);
  if (stored.sha256() == (sent.sha256().empty() ? hash.FinishHex() : sent.sha256())) return stored.sha256();
  return absl::DataLossError("a file was damaged on its way to the coordinator; try again");
}

absl::Status Call::ReceiveFile(StartDownload start, const fs::path& path, const std::string& sha256) {
  if (!IsSha256Hex(sha256)) return absl::NotFoundError("the farm has no such file");
  ASSIGN_OR_RETURN(PartialFile file, PartialFile::Open(path.parent_path() / ("." + sha256 + ".part"), sha256,
                                                       [&] { return !stop_.cancelled(); }));
  const int64_t offset = file.size_bytes();
  absl::Status status = ReadAll(*start(offset), [&](const v1::Chunk& chunk) { return file.Append(chunk.data()); });
  if (!status.ok()) {
    if (file.size_bytes() == 0 || !(absl::IsUnavailable(status) || absl::IsCancelled(status)))
      std::move(file).Discard();
    return status;
  }
  status = std::move(file).CommitAs(path, /*durable=*/false);
  // What was left from before may be at fault, so it is worth starting again.
  return absl::IsDataLoss(status) && offset > 0 ? absl::UnavailableError(status.message()) : status;
}

}  // namespace wheelfarm
