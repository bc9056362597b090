#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/partial_file.h"
#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

// Files on local disk, named by their SHA-256. Readers never see part of one. Thread-safe.
class BlobStore {
 public:
  // Two directories beside the blobs': what is being written, and uploads that can be taken up again.
  static constexpr const char* kIncoming = "incoming";
  static constexpr const char* kPartial = "partial";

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
    Writer(const BlobStore& store, TempFile file, int64_t max_bytes)
        : store_(store), file_(std::move(file)), max_bytes_(max_bytes) {}

    const BlobStore& store_;
    TempFile file_;
    int64_t max_bytes_;
    Sha256 hash_;
  };

  // Removes what an earlier process left half written.
  static absl::StatusOr<BlobStore> Open(const fs::path& directory, Durability durability);

  absl::StatusOr<Writer> StartWriting(int64_t max_bytes) const;

  // Returns the SHA-256.
  absl::StatusOr<std::string> Put(absl::string_view bytes) const;

  // A blob that may arrive in several goes, also across a restart. PartialSize is 0 if none is under way.
  absl::StatusOr<PartialFile> OpenPartial(const std::string& sha256, absl::FunctionRef<bool()> is_wanted) const;
  absl::Status CommitPartial(PartialFile file, const std::string& sha256) const;
  int64_t PartialSize(const std::string& sha256) const;

  // NOT_FOUND if it is not stored, or `sha256` is no digest.
  absl::StatusOr<fs::path> Find(absl::string_view sha256) const;
  absl::StatusOr<Fd> OpenBlob(absl::string_view sha256) const;

  // Finds a blob that a row is about to name, and makes it new, so that it is not removed as an orphan meanwhile.
  absl::StatusOr<fs::path> Touch(absl::string_view sha256) const;

  // Removes a file of the store unless it was renewed or stored again after `time`, and returns whether it did.
  bool RemoveUnlessTouched(const fs::path& path, absl::Time time) const;

  // A file that no row names may be deleted only if the farm knows where it came from: this process wrote it, or saw a
  // row give it up. Any other may belong to a database that was replaced. A file that a row names need not be tracked.
  bool IsTracked(const std::string& sha256) const;
  void SetTracked(const std::string& sha256, bool is_tracked) const;

  // For temporary files, on the store's disk. It is emptied at each start.
  fs::path scratch() const { return directory_ / kIncoming; }

 private:
  // Makes the directory for a blob that is to replace any at `path`, and renews that one.
  absl::Status PrepareDestination(const fs::path& path) const;

  BlobStore(fs::path directory, Durability durability) : directory_(std::move(directory)), durability_(durability) {}

  fs::path directory_;
  Durability durability_;
  std::unique_ptr<std::mutex> removal_mutex_ = std::make_unique<std::mutex>();
  mutable std::set<std::string> tracked_;  // Guarded by `removal_mutex_`.
};

// `directory`/ab/abcd...: the first two digits keep directories small.
fs::path ShardedPath(const fs::path& directory, absl::string_view hash);

}  // namespace wheelfarm
