#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/http/cache_path.h"
#include "coordinator/store/blob_store.h"

namespace wheelfarm {

// Bazel's remote cache. Action results are kept apart by namespace, because their keys do not cover the compiler;
// files are named by their contents, so all namespaces share them. Any part may be deleted at any time. Thread-safe.
//
// A namespace must be a plain name.
class BazelCache {
 public:
  static absl::StatusOr<BazelCache> Open(const fs::path& directory);

  // NOT_FOUND for a miss. A result is a miss unless every file that it names is present.
  absl::StatusOr<Fd> Get(const std::string& name_space, const CacheKey& key) const;

  absl::StatusOr<BlobStore::Writer> StartPut(const CacheKey& key) const;
  // INVALID_ARGUMENT if a file's bytes do not match its key.
  absl::Status FinishPut(const std::string& name_space, const CacheKey& key, BlobStore::Writer& writer) const;

 private:
  BazelCache(fs::path results, BlobStore files) : results_(std::move(results)), files_(std::move(files)) {}

  fs::path results_;
  BlobStore files_;
};

}  // namespace wheelfarm
