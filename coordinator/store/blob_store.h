#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/digest.h"
#include "common/base/files.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// Files on local disk, named by their SHA-256. Readers never see part of one. Thread-safe.
class BlobStore {
 public:
  enum class Durability {
    // A committed blob survives a power cut.
    kSynced,
    // Quicker, for what can be made again.
    kUnsynced,
  };

  // Takes one blob, in constant memory. Nothing is kept unless it is committed.
  class Writer {
   public:
    // INVALID_ARGUMENT past the size limit; RESOURCE_EXHAUSTED if the disk is full.
    absl::Status Write(absl::string_view bytes);

    // Replaces a stored copy, which heals a damaged one. INVALID_ARGUMENT if a digest is expected and differs.
    absl::StatusOr<v1::Blob> Commit(absl::string_view expected_sha256 = "");

    // Stores the bytes under a key that is not their digest.
    absl::Status CommitAs(const fs::path& path);

   private:
    friend class BlobStore;
    Writer(const BlobStore& store, TempFile file, int64_t most_bytes)
        : store_(store), file_(std::move(file)), most_bytes_(most_bytes) {}

    const BlobStore& store_;
    TempFile file_;
    int64_t most_bytes_;
    Sha256 hash_;
  };

  // Removes what an earlier process left half written.
  static absl::StatusOr<BlobStore> Open(const fs::path& directory, Durability durability);

  absl::StatusOr<Writer> StartWriting(int64_t most_bytes) const;

  // NOT_FOUND if it is not stored, or `sha256` is no digest.
  absl::StatusOr<fs::path> Find(absl::string_view sha256) const;
  absl::StatusOr<Fd> OpenBlob(absl::string_view sha256) const;

 private:
  BlobStore(fs::path directory, Durability durability) : directory_(std::move(directory)), durability_(durability) {}

  fs::path directory_;
  Durability durability_;
};

// `directory`/ab/abcd...: the first two digits keep directories small.
fs::path ShardedPath(const fs::path& directory, absl::string_view hash);

}  // namespace wheelfarm
