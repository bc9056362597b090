#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <memory>
#include <set>
#include <string>

#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/mutex.h"
#include "common/base/partial_file.h"
#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

// Files on local disk, named by their SHA-256. A committed blob survives a power cut, and readers never see part of
// one. It is thread-safe.
class BlobStore {
 public:
  // These subdirectories contain the files that are being written, and the uploads that can be resumed.
  static constexpr const char* kIncoming = "incoming";
  static constexpr const char* kPartial = "partial";

  // Writes one blob in constant memory, and leaves nothing behind unless Commit succeeds. It must not outlive the
  // store.
  class Writer {
   public:
    // Fails with INVALID_ARGUMENT past the size limit, and with RESOURCE_EXHAUSTED if the disk is full.
    absl::Status Write(absl::string_view bytes);

    // Stores the blob. It replaces any stored copy, which repairs a damaged one.
    absl::StatusOr<v1::Blob> Commit();

   private:
    friend class BlobStore;
    Writer(const BlobStore& store, TempFile file, int64_t max_bytes)
        : store_(store), file_(std::move(file)), max_bytes_(max_bytes) {}

    const BlobStore& store_;
    TempFile file_;
    int64_t max_bytes_;
    Sha256 hash_;
  };

  // Creates the directory if it is missing, and removes what an earlier process left half written.
  static absl::StatusOr<BlobStore> Open(const fs::path& directory);

  absl::StatusOr<Writer> StartWriting(int64_t max_bytes) const;

  // Stores a small blob and returns its SHA-256.
  absl::StatusOr<std::string> Put(absl::string_view bytes) const;

  // These serve an upload that can be resumed, even after a restart. PartialSize returns how many bytes have arrived.
  absl::StatusOr<PartialFile> OpenPartial(const std::string& sha256, absl::FunctionRef<bool()> is_wanted) const;
  absl::Status CommitPartial(PartialFile file, const std::string& sha256) const;
  int64_t PartialSize(const std::string& sha256) const;

  // These fail with NOT_FOUND if the blob is not stored or `sha256` is not a digest.
  absl::StatusOr<fs::path> Find(absl::string_view sha256) const;
  absl::StatusOr<Fd> OpenBlob(absl::string_view sha256) const;

  // Finds a blob and updates its modification time. Call it before writing a row that refers to the blob, so that gc
  // does not remove the blob as an orphan meanwhile.
  absl::StatusOr<fs::path> Touch(absl::string_view sha256) const;

  // Removes a file of the store unless it was touched or stored again after `time`, and returns whether it did.
  bool RemoveUnlessTouched(const fs::path& path, absl::Time time) const;

  // A blob is tracked if this process wrote it, or saw a row drop its reference to it. Only a tracked orphan is safe to
  // delete, since any other may belong to a database that was replaced. A blob that a row refers to need not be
  // tracked.
  bool IsTracked(const std::string& sha256) const;
  void SetTracked(const std::string& sha256, bool is_tracked) const;

  // Returns a directory for temporary files, on the store's disk. Open empties it.
  fs::path scratch() const { return directory_ / kIncoming; }

 private:
  // The store holds this by pointer, so that the store can be moved.
  struct Tracking {
    // This also makes Touch and RemoveUnlessTouched exclude each other.
    Mutex mutex;
    std::set<std::string> digests ABSL_GUARDED_BY(mutex);
  };

  explicit BlobStore(fs::path directory) : directory_(std::move(directory)) {}

  // Creates the directory for a new blob, protects any stored copy from gc, and returns the blob's path.
  absl::StatusOr<fs::path> PrepareDestination(const std::string& sha256) const;

  fs::path directory_;
  std::unique_ptr<Tracking> tracking_ = std::make_unique<Tracking>();
};

// Returns `directory`/ab/abcd..., where the first two digits of the hash keep directories small.
fs::path ShardedPath(const fs::path& directory, absl::string_view hash);

}  // namespace wheelfarm
