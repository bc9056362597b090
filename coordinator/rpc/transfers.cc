#include "coordinator/rpc/transfers.h"

#include <absl/strings/str_cat.h>
#include <unistd.h>

#include "coordinator/db/disk_space.h"

namespace wheelfarm {
namespace {

absl::StatusOr<v1::Blob> ReceiveResumably(const BlobStore& blobs, int64_t max_bytes, const CallContext& call,
                                          UploadQuota::Charge charge, v1::Chunk& chunk) {
  v1::Blob blob;
  blob.set_sha256(chunk.sha256());
  // The call that broke off may be alive here until its connection is seen to be dead.
  ASSIGN_OR_RETURN(PartialFile file,
                   blobs.OpenPartial(blob.sha256(), [&] { return call.caller.check_connected().ok(); }));
  const bool is_resumed = file.size_bytes() > 0;
  if (chunk.offset() < 0 || chunk.offset() > file.size_bytes())
    return absl::UnavailableError("the farm no longer has the start of that upload; ask GetUpload again");
  int64_t repeated = file.size_bytes() - chunk.offset();
  for (bool has_chunk = true; has_chunk;) {
    absl::string_view bytes = chunk.data();
    bytes.remove_prefix(std::min(repeated, std::ssize(bytes)));
    repeated -= std::ssize(chunk.data()) - std::ssize(bytes);
    if (file.size_bytes() + std::ssize(bytes) > max_bytes) {
      std::move(file).Discard();
      return absl::InvalidArgumentError(absl::StrCat("the file is over the limit of ", max_bytes >> 20, " MiB"));
    }
    absl::Status written = CheckFreeSpace(blobs.scratch(), bytes.size());
    if (written.ok()) written = charge(std::ssize(bytes));
    if (written.ok()) written = file.Append(bytes);
    if (!written.ok()) {
      std::move(file).Discard();  // Logs and smaller files need the space more.
      return written;
    }
    ASSIGN_OR_RETURN(has_chunk, call.Receive(chunk));
  }
  RETURN_IF_ERROR(call.caller.check_connected());
  blob.set_size_bytes(file.size_bytes());
  const absl::Status committed = blobs.CommitPartial(std::move(file), blob.sha256());
  if (!absl::IsDataLoss(committed)) return committed.ok() ? absl::StatusOr<v1::Blob>(blob) : committed;
  return is_resumed ? absl::UnavailableError("what was left of an earlier upload did not fit; send it all again")
                    : absl::InvalidArgumentError("the bytes do not match their digest; did the file change meanwhile?");
}

}  // namespace

absl::Status SendChunk(const CallContext& call, absl::string_view bytes) {
  v1::Chunk chunk;
  chunk.set_data(bytes.data(), bytes.size());
  return call.Send(chunk);
}

absl::Status SendFile(const CallContext& call, const Fd& file, int64_t offset) {
  if (lseek(file.get(), offset, SEEK_SET) < 0)
    return absl::InvalidArgumentError("offset is out of range; give 0 for the whole file");
  return ReadInChunks(file, [&](absl::string_view piece) { return SendChunk(call, piece); });
}

absl::StatusOr<v1::Blob> ReceiveBlob(const CallContext& call, const BlobStore& blobs, int64_t max_bytes,
                                     UploadQuota::Charge charge) {
  v1::Chunk chunk;
  ASSIGN_OR_RETURN(bool has_chunk, call.Receive(chunk));
  if (!chunk.sha256().empty()) return ReceiveResumably(blobs, max_bytes, call, charge, chunk);
  ASSIGN_OR_RETURN(BlobStore::Writer writer, blobs.StartWriting(max_bytes));
  while (has_chunk) {
    RETURN_IF_ERROR(CheckFreeSpace(blobs.scratch(), chunk.data().size()));
    RETURN_IF_ERROR(charge(std::ssize(chunk.data())));
    RETURN_IF_ERROR(writer.Write(chunk.data()));
    ASSIGN_OR_RETURN(has_chunk, call.Receive(chunk));
  }
  RETURN_IF_ERROR(call.caller.check_connected());
  return writer.Commit();
}

v1::Blob PartialUpload(const BlobStore& blobs, const v1::UploadRequest& request) {
  v1::Blob blob;
  blob.set_sha256(request.sha256());
  blob.set_size_bytes(blobs.PartialSize(request.sha256()));
  return blob;
}

}  // namespace wheelfarm
