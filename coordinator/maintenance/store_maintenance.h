#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <shared_mutex>

#include "coordinator/db/database.h"
#include "coordinator/maintenance/retention.h"
#include "coordinator/storage/blob_store.h"
#include "coordinator/storage/layer_store.h"
#include "coordinator/storage/log_store.h"
#include "wheelfarm/v1/keeping.pb.h"

namespace wheelfarm {

// Garbage collection, fsck and backups, all of which run while the farm goes on working. A row is always removed before
// its file, so a kill leaves at worst an orphan: a file that no row refers to. It is thread-safe.
class StoreMaintenance {
 public:
  // The stores must outlive this object.
  struct Stores {
    fs::path state;
    Database& database;
    const BlobStore& blobs;
    LogStore& logs;
    LayerStore& layers;
  };

  StoreMaintenance(Stores stores, Retention retention, Clock clock)
      : stores_(std::move(stores)), retention_(retention), clock_(std::move(clock)) {}

  // Removes what is past its retention, and the orphans that the blob store tracks. Other orphans are removed only
  // `with_orphans`. Unless it is a dry run, it fails with FAILED_PRECONDITION during a backup, a check or another gc.
  absl::StatusOr<v1::CollectGarbageResponse> CollectGarbage(bool dry_run, bool with_orphans = false);

  // Checks the database, and the digest of every file that it requires. With `repair`, it drops the references to files
  // that are missing or damaged. Several threads call `check_cancelled`, and its first error ends the check.
  absl::StatusOr<v1::CheckStoreResponse> Check(bool repair, absl::FunctionRef<absl::Status()> check_cancelled);

  // Streams the files that a snapshot of the database refers to, and last the snapshot. Files that the request lists
  // are only named. Fails with FAILED_PRECONDITION if the client's backup has wheels that this database does not know.
  absl::Status Backup(const v1::BackupRequest& request, absl::FunctionRef<absl::Status(const v1::BackupPiece&)> send);

  // Implements GetDiskUsage of farm.proto. The cache counts its own files, which are too many to list.
  absl::StatusOr<v1::DiskUsageResponse> DiskUsage(int64_t cache_files, int64_t cache_bytes) const;

 private:
  const Stores stores_;
  const Retention retention_;
  const Clock clock_;
  // This guards the files on disk. Gc locks it exclusively, and backups and checks share it.
  std::shared_mutex files_mutex_;
};

}  // namespace wheelfarm
