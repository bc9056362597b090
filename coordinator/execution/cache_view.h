#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "bazel/remote_execution.pb.h"
#include "coordinator/cache/bazel_cache.h"

namespace wheelfarm {

// The cache as one grant sees it, in the terms of the Remote Execution API. Each method returns INVALID_ARGUMENT for a
// malformed digest, and NOT_FOUND for a miss. It is thread-safe.
class CacheView {
 public:
  CacheView(BazelCache& cache, CacheGrant grant) : cache_(cache), grant_(std::move(grant)) {}

  const CacheGrant& grant() const { return grant_; }

  absl::Status RequireBlob(const bazel::Digest& digest) const;
  absl::StatusOr<CachedBytes> OpenBlob(const bazel::Digest& digest) const;

  // Returns INVALID_ARGUMENT if the blob is larger than `max_bytes`.
  absl::StatusOr<std::string> ReadBlob(const bazel::Digest& digest, int64_t max_bytes) const;

  absl::StatusOr<std::unique_ptr<CacheUpload>> StartWritingBlob(const bazel::Digest& digest) const;
  absl::Status WriteBlob(const bazel::Digest& digest, absl::string_view bytes) const;

  absl::StatusOr<bazel::ActionResult> GetResult(const bazel::Digest& action) const;
  absl::Status PutResult(const bazel::Digest& action, const bazel::ActionResult& result) const;

 private:
  BazelCache& cache_;
  const CacheGrant grant_;
};

}  // namespace wheelfarm
