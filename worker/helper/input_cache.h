#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/reapi/blob_source.h"

namespace wheelfarm {

// A directory of an action's inputs, whose names are known to be safe. It never changes.
struct InputDirectory {
  struct Entry {
    enum Kind { kFile, kSymlink, kDirectory };

    Kind kind = kFile;
    // This is a file's name in the InputCache, or a link's target.
    std::string value;
    std::shared_ptr<const InputDirectory> directory;
  };

  std::string hash;
  absl::flat_hash_map<std::string, Entry> entries;
  // These two count all that lies below.
  int64_t total_entries = 0;
  int depth = 0;
};

// Returns whether `name` is one component of a path, and leads neither to its own directory nor out of it.
bool IsPlainFileName(absl::string_view name);

// A helper's copy of one build's inputs. Neighbouring actions share nearly all their directories, so loading one costs
// only what is new in it. No other build shares the files, since an action can change those that it is given. It is
// thread-safe.
class InputCache {
 public:
  static constexpr int64_t kMaxEntries = 300'000;
  static constexpr int kMaxDepth = 200;

  // The files go into `directory`, which must exist, and may take `max_bytes`.
  InputCache(BlobSource& source, fs::path directory, int64_t max_bytes)
      : source_(source), directory_(std::move(directory)), free_bytes_(max_bytes) {}

  // Downloads whatever is new in the tree. INVALID_ARGUMENT: the tree is malformed, or over a limit.
  absl::StatusOr<std::shared_ptr<const InputDirectory>> Load(const bazel::Digest& root, const CancellationToken& stop);

  // Makes a file of a loaded tree appear at `path`.
  absl::Status LinkFile(const InputDirectory::Entry& file, const std::string& path) const;

 private:
  using Listings = absl::flat_hash_map<std::string, bazel::Directory>;

  absl::StatusOr<Listings> FetchListings(const bazel::Digest& root, const CancellationToken& stop)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status FetchFiles(const Listings& listings, bool are_executable, const CancellationToken& stop)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::shared_ptr<const InputDirectory>> Resolve(const std::string& hash, const Listings& listings,
                                                                int level) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  BlobSource& source_;
  const fs::path directory_;

  // This is held while downloading, since the other actions need the same headers.
  Mutex mutex_;
  int64_t free_bytes_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<std::string> files_ ABSL_GUARDED_BY(mutex_);
  // All the files below each of these directories are present.
  absl::flat_hash_map<std::string, std::shared_ptr<const InputDirectory>> directories_ ABSL_GUARDED_BY(mutex_);
  std::size_t bytes_in_memory_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace wheelfarm
