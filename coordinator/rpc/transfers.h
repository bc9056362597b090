// Sends and receives files as streams of Chunk messages.
#pragma once

#include "coordinator/auth/upload_quota.h"
#include "coordinator/rpc/service.h"
#include "coordinator/storage/blob_store.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

inline constexpr std::size_t kMaxChunkBytes = 16 << 20;

absl::Status SendChunk(const CallContext& call, absl::string_view bytes);
absl::Status SendFile(const CallContext& call, const Fd& file, int64_t offset);

// Stores the stream as a blob. If the first chunk has a digest, the upload can be resumed after a broken call.
absl::StatusOr<v1::Blob> ReceiveBlob(const CallContext& call, const BlobStore& blobs, int64_t max_bytes,
                                     UploadQuota::Charge charge);

// Returns the response to GetUpload.
v1::Blob PartialUpload(const BlobStore& blobs, const v1::UploadRequest& request);

}  // namespace wheelfarm
