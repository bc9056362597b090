// The server's side of ByteStream, which moves one blob in many messages.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <string>

#include "bazel/remote_execution.pb.h"
#include "common/base/files.h"

namespace wheelfarm {

struct BlobResource {
  // These parse "[INSTANCE/]blobs/HASH/SIZE" and "[INSTANCE/]uploads/ID/blobs/HASH/SIZE[/ANYTHING]".
  static absl::StatusOr<BlobResource> ParseDownload(const std::string& name);
  static absl::StatusOr<BlobResource> ParseUpload(const std::string& name);

  std::string instance_name;
  bazel::Digest digest;
};

// Sends the range that `request` asks for, of a blob of `size_bytes`. `read` returns `count` bytes from `offset`.
absl::Status SendBlobRange(const bazel::ReadRequest& request, int64_t size_bytes,
                           absl::FunctionRef<absl::StatusOr<std::string>(int64_t offset, int64_t count)> read,
                           absl::FunctionRef<absl::Status(const bazel::ReadResponse&)> send);

// Passes the data of `request` and of the later messages to `sink`, and requires exactly `size_bytes` of it. `receive`
// returns false at the end of the caller's messages. No part of a broken upload is retained, so each starts at 0.
absl::Status ReceiveBlobData(bazel::WriteRequest request, int64_t size_bytes,
                             absl::FunctionRef<absl::StatusOr<bool>(bazel::WriteRequest&)> receive, ByteSink sink);

}  // namespace wheelfarm
