#include "coordinator/rpc/serving.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/rpc/endpoint.h"
#include "coordinator/store/disk_room.h"

namespace wheelfarm {
namespace {

absl::StatusOr<v1::Blob> ReceiveResumably(const BlobStore& blobs, int64_t most_bytes, const Visit& visit,
                                          absl::FunctionRef<bool()> read_next, const v1::Chunk& chunk) {
  v1::Blob blob;
  blob.set_sha256(chunk.sha256());
  // The call that broke off may be alive here until its connection is seen to be dead.
  ASSIGN_OR_RETURN(PartialFile file,
                   blobs.OpenPartial(blob.sha256(), [&] { return visit.caller.check_still_there().ok(); }));
  const bool is_resumed = file.size_bytes() > 0;
  if (chunk.offset() < 0 || chunk.offset() > file.size_bytes())
    return absl::UnavailableError("the farm no longer has the start of that upload; ask GetUpload again");
  int64_t repeated = file.size_bytes() - chunk.offset();
  do {
    absl::string_view bytes = chunk.data();
    bytes.remove_prefix(std::min(repeated, std::ssize(bytes)));
    repeated -= std::ssize(chunk.data()) - std::ssize(bytes);
    if (file.size_bytes() + std::ssize(bytes) > most_bytes) {
      std::move(file).Discard();
      return absl::InvalidArgumentError(absl::StrCat("the file is over the limit of ", most_bytes >> 20, " MiB"));
    }
    absl::Status written = CheckRoom(blobs.scratch(), bytes.size());
    if (written.ok()) written = file.Append(bytes);
    if (!written.ok()) {
      std::move(file).Discard();  // Logs and smaller files need the room more.
      return written;
    }
  } while (read_next());
  RETURN_IF_ERROR(visit.caller.check_still_there());
  blob.set_size_bytes(file.size_bytes());
  const absl::Status committed = blobs.CommitPartial(std::move(file), blob.sha256());
  if (!absl::IsDataLoss(committed)) return committed.ok() ? absl::StatusOr<v1::Blob>(blob) : committed;
  return is_resumed ? absl::UnavailableError("what was left of an earlier upload did not fit; send it all again")
                    : absl::InvalidArgumentError("the bytes do not match their digest; did the file change meanwhile?");
}

}  // namespace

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

absl::StatusOr<Visit> Visit::Begin(Right right, const Farm& farm, grpc::ServerContextBase& context, Length length) {
  const absl::string_view authorization = Metadata(context, "authorization");
  ASSIGN_OR_RETURN(Caller caller, farm.tokens.Identify(authorization));
  RETURN_IF_ERROR(farm.tokens.Require(right, caller));
  caller.address = AddressOf(context);
  caller.check_still_there = [&context] {
    return context.IsCancelled() ? absl::CancelledError("the caller has gone") : absl::OkStatus();
  };
  if (right == Right::kWork) {
    const absl::string_view key = Metadata(context, kWorkerKeyHeader);
    if (!IsPlainName(key))
      return absl::InvalidArgumentError("a worker's call needs the metadata worker-key, of 1 to 64 letters and digits");
    caller.worker_id = Sha256Hex(key).substr(0, 32);
  }
  std::function<void()> cut_off;
  if (length == kLasting) cut_off = [&context] { context.TryCancel(); };
  ASSIGN_OR_RETURN(std::unique_ptr<Calls::Ticket> ticket, farm.calls.Admit(caller, std::move(cut_off)));
  // It may have been revoked just before it had a ticket to be cut off by.
  if (length == kLasting) RETURN_IF_ERROR(farm.tokens.Identify(authorization).status());
  return Visit{std::move(caller), std::move(ticket)};
}

absl::Status Visit::SendChunk(grpc::ServerWriter<v1::Chunk>& writer, absl::string_view bytes) const {
  v1::Chunk chunk;
  chunk.set_data(bytes.data(), bytes.size());
  return Send(writer, chunk);
}

absl::Status Visit::SendFile(const Fd& file, int64_t offset, grpc::ServerWriter<v1::Chunk>& writer) const {
  if (lseek(file.get(), offset, SEEK_SET) < 0)
    return absl::InvalidArgumentError("offset is out of range; give 0 for the whole file");
  return ReadInPieces(file, [&](absl::string_view piece) { return SendChunk(writer, piece); });
}

absl::StatusOr<v1::Blob> Visit::ReceiveBlob(const BlobStore& blobs, int64_t most_bytes,
                                            grpc::ServerReader<v1::Chunk>& reader) const {
  v1::Chunk chunk;
  const auto read_next = [&] { return ticket->AwaitClient([&] { return reader.Read(&chunk); }); };
  bool has_chunk = read_next();
  if (!chunk.sha256().empty()) return ReceiveResumably(blobs, most_bytes, *this, read_next, chunk);
  ASSIGN_OR_RETURN(BlobStore::Writer writer, blobs.StartWriting(most_bytes));
  for (; has_chunk; has_chunk = read_next()) {
    RETURN_IF_ERROR(CheckRoom(blobs.scratch(), chunk.data().size()));
    RETURN_IF_ERROR(writer.Write(chunk.data()));
  }
  RETURN_IF_ERROR(caller.check_still_there());
  return writer.Commit();
}

grpc::Status Serve(Right right, const Farm& farm, grpc::ServerContext& context,
                   absl::FunctionRef<absl::Status(const Visit&)> handler, Visit::Length length) {
  const absl::StatusOr<Visit> visit = Visit::Begin(right, farm, context, length);
  return ToGrpc(visit.ok() ? handler(*visit) : visit.status());
}

v1::Blob PartialUpload(const BlobStore& blobs, const v1::UploadRequest& request) {
  v1::Blob blob;
  blob.set_sha256(request.sha256());
  blob.set_size_bytes(blobs.PartialSize(request.sha256()));
  return blob;
}

}  // namespace wheelfarm
