// Files, as streams of Chunk.
#pragma once

#include "coordinator/rpc/service.h"

namespace wheelfarm {

// Of one Chunk.
inline constexpr std::size_t kMaxChunkBytes = 16 << 20;

absl::Status SendChunk(const CallContext& visit, absl::string_view bytes);
absl::Status SendFile(const CallContext& visit, const Fd& file, int64_t offset);

absl::StatusOr<v1::Blob> ReceiveBlob(const CallContext& visit, const BlobStore& blobs, int64_t max_bytes,
                                     UploadQuota::Charge charge);

// GetUpload's answer.
v1::Blob PartialUpload(const BlobStore& blobs, const v1::UploadRequest& request);

}  // namespace wheelfarm
