#include "coordinator/rpc/serving.h"

#include <absl/strings/str_cat.h>
#include <unistd.h>

#include "common/base/status.h"
#include "common/rpc/status.h"

namespace wheelfarm {

namespace {

absl::StatusOr<v1::Blob> ReceiveResumably(const BlobStore& blobs, int64_t most_bytes,
                                          const grpc::ServerContext& context, grpc::ServerReader<v1::Chunk>& reader,
                                          v1::Chunk chunk) {
  v1::Blob blob;
  blob.set_sha256(chunk.sha256());
  // The call that broke off may be alive here until its connection is seen to be dead.
  ASSIGN_OR_RETURN(PartialFile file, blobs.OpenPartial(blob.sha256(), [&] { return !context.IsCancelled(); }));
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
    if (const absl::Status written = file.Append(bytes); !written.ok()) {
      std::move(file).Discard();  // The database needs the room more.
      return written;
    }
  } while (reader.Read(&chunk));
  if (context.IsCancelled()) return absl::CancelledError("the upload was cut off");
  blob.set_size_bytes(file.size_bytes());
  const absl::Status committed = blobs.CommitPartial(std::move(file), blob.sha256());
  if (!absl::IsDataLoss(committed)) return committed.ok() ? absl::StatusOr<v1::Blob>(blob) : committed;
  return is_resumed ? absl::UnavailableError("what was left of an earlier upload did not fit; send it all again")
                    : absl::InvalidArgumentError("the bytes do not match their digest; did the file change meanwhile?");
}

}  // namespace

absl::Status RequireRole(Role role, const Farm& farm, const grpc::ServerContext& context) {
  const auto& metadata = context.client_metadata();
  const auto found = metadata.find("authorization");
  return farm.tokens.Require(
      role, found == metadata.end() ? "" : absl::string_view(found->second.data(), found->second.size()));
}

grpc::Status ServeAs(Role role, const Farm& farm, const grpc::ServerContext& context,
                     absl::FunctionRef<absl::Status()> handler) {
  const absl::Status allowed = RequireRole(role, farm, context);
  return ToGrpc(allowed.ok() ? handler() : allowed);
}

absl::StatusOr<v1::Blob> ReceiveBlob(const BlobStore& blobs, int64_t most_bytes, const grpc::ServerContext& context,
                                     grpc::ServerReader<v1::Chunk>& reader) {
  v1::Chunk chunk;
  bool has_chunk = reader.Read(&chunk);
  if (!chunk.sha256().empty()) return ReceiveResumably(blobs, most_bytes, context, reader, std::move(chunk));
  ASSIGN_OR_RETURN(BlobStore::Writer writer, blobs.StartWriting(most_bytes));
  for (; has_chunk; has_chunk = reader.Read(&chunk)) RETURN_IF_ERROR(writer.Write(chunk.data()));
  if (context.IsCancelled()) return absl::CancelledError("the upload was cut off");
  return writer.Commit();
}

v1::Blob PartialUpload(const BlobStore& blobs, const v1::UploadRequest& request) {
  v1::Blob blob;
  blob.set_sha256(request.sha256());
  blob.set_size_bytes(blobs.PartialSize(request.sha256()));
  return blob;
}

absl::Status SendChunk(grpc::ServerWriter<v1::Chunk>& writer, absl::string_view bytes) {
  v1::Chunk chunk;
  chunk.set_data(bytes.data(), bytes.size());
  return Send(writer, chunk);
}

absl::Status SendFile(const Fd& file, int64_t offset, grpc::ServerWriter<v1::Chunk>& writer) {
  if (lseek(file.get(), offset, SEEK_SET) < 0)
    return absl::InvalidArgumentError("offset is out of range; give 0 for the whole file");
  return ReadInPieces(file, [&](absl::string_view piece) { return SendChunk(writer, piece); });
}

}  // namespace wheelfarm
