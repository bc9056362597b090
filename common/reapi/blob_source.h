#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <vector>

#include "bazel/remote_execution.pb.h"
#include "common/base/cancellation.h"

namespace wheelfarm {

// Somewhere to read blobs from, by their digests. Implementations are thread-safe.
class BlobSource {
 public:
  // Receives each blob's pieces in order, one blob after another. The last piece comes only if the blob is intact.
  using Sink = absl::FunctionRef<absl::Status(const bazel::Digest&, absl::string_view piece, bool is_last)>;

  virtual ~BlobSource() = default;

  // Returns MissingBlobsError if any of the blobs is absent.
  virtual absl::Status ReadBlobs(const std::vector<bazel::Digest>& digests, Sink sink,
                                 const CancellationToken& stop) = 0;
};

}  // namespace wheelfarm
