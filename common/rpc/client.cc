#include "common/rpc/client.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "common/base/digest.h"
#include "common/rpc/status.h"

namespace wheelfarm {
namespace {

absl::Status DamagedInTransit() {
  return absl::DataLossError(
      "a file's bytes do not match its digest; try again, and if it recurs check the coordinator's disk");
}

}  // namespace

Connection::Connection(HostPort address, std::string token) : address(std::move(address)), token(std::move(token)) {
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
  channel =
      grpc::CreateCustomChannel("dns:///" + this->address.ToString(), grpc::InsecureChannelCredentials(), arguments);
}

Call::Call(const Connection& connection, const StopFlag& stop, absl::Duration timeout)
    : connection_(connection), stop_(stop), cancel_on_stop_(stop, [this] { context_.TryCancel(); }) {
  if (!connection.token.empty()) context_.AddMetadata("authorization", "Bearer " + connection.token);
  if (timeout != absl::InfiniteDuration()) context_.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
}

absl::Status Call::Outcome(const grpc::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  if (stop_.raised()) return absl::CancelledError("interrupted");
  const std::string address = connection_.address.ToString();
  switch (status.error_code()) {
    case grpc::StatusCode::CANCELLED:
    case grpc::StatusCode::UNAVAILABLE:
    case grpc::StatusCode::DEADLINE_EXCEEDED:
    case grpc::StatusCode::UNKNOWN:
      return absl::UnavailableError(absl::StrCat("cannot reach a coordinator at ", address,
                                                 "; check that it is running and that this is its --grpc address"));
    case grpc::StatusCode::UNIMPLEMENTED:
      return absl::UnavailableError(absl::StrCat(
          "the server at ", address, " does not know this call; check the address, or upgrade the coordinator"));
    default:
      return FromGrpc(status);
  }
}

absl::Status Call::SendFile(const fs::path& path, grpc::ClientWriter<v1::Chunk>& writer, const v1::Blob& stored) {
  Sha256 hash;
  v1::Chunk chunk;
  bool stream_ended = false;
  const auto send = [&](absl::string_view piece) {
    hash.Add(piece);
    chunk.set_data(piece.data(), piece.size());
    stream_ended = !writer.Write(chunk);
    return stream_ended ? absl::DataLossError("the coordinator ended the upload early") : absl::OkStatus();
  };
  const absl::StatusOr<Fd> file = OpenFile(path, O_RDONLY);
  absl::Status sent = file.ok() ? ReadInPieces(*file, send) : file.status();
  if (!sent.ok() && !stream_ended) {
    context_.TryCancel();
    writer.Finish();
    return sent;
  }
  writer.WritesDone();
  RETURN_IF_ERROR(Outcome(writer.Finish()));
  RETURN_IF_ERROR(sent);
  return stored.sha256() == hash.FinishHex() ? absl::OkStatus() : DamagedInTransit();
}

absl::Status Call::ReceiveFile(grpc::ClientReader<v1::Chunk>& reader, const fs::path& path, absl::string_view sha256) {
  ASSIGN_OR_RETURN(TempFile file, TempFile::Create(path.parent_path()));
  Sha256 hash;
  RETURN_IF_ERROR(ReadAll(reader, [&](const v1::Chunk& chunk) {
    hash.Add(chunk.data());
    return WriteAll(file.fd(), chunk.data());
  }));
  return hash.FinishHex() == sha256 ? file.CommitAs(path, /*durable=*/false) : DamagedInTransit();
}

}  // namespace wheelfarm
