#include "coordinator/rpc/serving.h"

#include "common/base/status.h"
#include "common/rpc/status.h"

namespace wheelfarm {

grpc::Status ServeAs(Role role, const Farm& farm, const grpc::ServerContext& context,
                     absl::FunctionRef<absl::Status()> handler) {
  const auto& metadata = context.client_metadata();
  const auto found = metadata.find("authorization");
  const absl::string_view authorization =
      found == metadata.end() ? "" : absl::string_view(found->second.data(), found->second.size());
  const absl::Status allowed = farm.tokens.Require(role, authorization);
  return ToGrpc(allowed.ok() ? handler() : allowed);
}

absl::StatusOr<v1::Blob> ReceiveBlob(const BlobStore& blobs, int64_t most_bytes, const grpc::ServerContext& context,
                                     grpc::ServerReader<v1::Chunk>& reader) {
  ASSIGN_OR_RETURN(BlobStore::Writer writer, blobs.StartWriting(most_bytes));
  for (v1::Chunk chunk; reader.Read(&chunk);) RETURN_IF_ERROR(writer.Write(chunk.data()));
  if (context.IsCancelled()) return absl::CancelledError("the upload was cut off");
  return writer.Commit();
}

absl::Status SendChunk(grpc::ServerWriter<v1::Chunk>& writer, absl::string_view bytes) {
  v1::Chunk chunk;
  chunk.set_data(bytes.data(), bytes.size());
  return Send(writer, chunk);
}

absl::Status SendBlob(const BlobStore& blobs, const std::string& sha256, grpc::ServerWriter<v1::Chunk>& writer) {
  ASSIGN_OR_RETURN(const Fd file, blobs.OpenBlob(sha256));
  return ReadInPieces(file, [&](absl::string_view piece) { return SendChunk(writer, piece); });
}

}  // namespace wheelfarm
