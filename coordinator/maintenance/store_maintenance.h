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

// Looks after the store of a farm that goes on working. A row goes before its file, so a kill leaves at worst an
// orphan. Thread-safe.
class StoreMaintenance {
 public:
  struct Stores {
    fs::path state;
    Database& database;
    const BlobStore& blobs;
    LogStore& logs;
    LayerStore& layers;
  };

  // A file that nothing names stays this long, since its row may be on the way.
  static constexpr absl::Duration kGrace = absl::Hours(1);

  StoreMaintenance(Stores stores, Retention retention, Clock clock)
      : stores_(std::move(stores)), retention_(retention), clock_(std::move(clock)) {}

  // In garbage.cc. FAILED_PRECONDITION while a backup or a check is reading the store. A file that the farm does not
  // know goes only `with_orphans`.
  absl::StatusOr<v1::CollectGarbageResponse> CollectGarbage(bool dry_run, bool with_orphans = false);

  // In fsck.cc. An error from `go_on`, which several threads call, ends it.
  absl::StatusOr<v1::CheckStoreResponse> Check(bool repair, absl::FunctionRef<absl::Status()> go_on);

  // In backup.cc.
  absl::Status Backup(const v1::BackupRequest& request, absl::FunctionRef<absl::Status(const v1::BackupPiece&)> send);

 private:
  const Stores stores_;
  const Retention retention_;
  const Clock clock_;
  // Held alone to remove files, and shared to read them all.
  std::shared_mutex files_mutex_;
};

}  // namespace wheelfarm
