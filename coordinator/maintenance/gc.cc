// Garbage collection, as in 'wheelfarm admin gc'.
#include <algorithm>
#include <mutex>
#include <set>

#include "common/base/status.h"
#include "common/base/text.h"
#include "coordinator/db/download_records.h"
#include "coordinator/db/labels.h"
#include "coordinator/db/machine_records.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/maintenance/inventory.h"
#include "coordinator/maintenance/store_maintenance.h"

namespace wheelfarm {
namespace {

// An orphan stays this long, since the row that will refer to it may not be committed yet.
constexpr absl::Duration kOrphanGracePeriod = absl::Hours(1);
// This is long enough for a worker whose link is down over a weekend.
constexpr absl::Duration kPartialUploadLifetime = absl::Hours(3 * 24);

// What expires as one unit, and the key of its row. A wheel's metadata expires with the wheel.
using Owner = std::pair<FileReference::Kind, std::string>;
// The reason for each expiry.
using ExpiredOwners = std::map<Owner, std::string>;

Owner OwnerOf(const FileReference& file) {
  return {file.kind == FileReference::kMetadata ? FileReference::kWheel : file.kind, file.row_key};
}

const char* ItemKindOf(const Owner& owner) {
  if (owner.first == FileReference::kWheel) return "wheel";
  return owner.first == FileReference::kKeptWheel ? "unproven wheel" : "log";
}

// One run of garbage collection. It first drops the expired references from the database, and then sweeps the files.
class GcRun {
 public:
  GcRun(const StoreMaintenance::Stores& stores, const Retention& retention, absl::Time now, bool dry_run,
        bool with_orphans)
      : stores_(stores), retention_(retention), now_(now), dry_run_(dry_run), with_orphans_(with_orphans) {}

  absl::StatusOr<v1::CollectGarbageResponse> Run() {
    response_.set_dry_run(dry_run_);
    ASSIGN_OR_RETURN(Sqlite reader, stores_.database.OpenReader());
    ASSIGN_OR_RETURN(inventory_, Inventory::Read(reader));
    // A restored database does not know what was downloaded after its backup, or which unproven wheels were published.
    ASSIGN_OR_RETURN(const absl::Time restored, LastRestoreTime(reader));
    if (now_ - restored < retention_.wheels) retention_.wheels = absl::InfiniteDuration();
    if (!with_orphans_) trusted_from_ = restored;
    RETURN_IF_ERROR(dry_run_ ? FindExpired(reader) : DropExpired());
    for (const DiskFile& file : ListStoreFiles(stores_.state, kBlobsName)) SweepBlob(file);
    for (const DiskFile& file : ListStoreFiles(stores_.state, kLayersName)) {
      // The layer store removes the files that it tracks.
      if (!inventory_.required.contains(file.path) && !stores_.layers.files().IsTracked(file.name()))
        SweepUntracked(file);
    }
    return response_;
  }

 private:
  absl::Status FindExpired(Sqlite& sqlite) {
    ASSIGN_OR_RETURN(const std::vector<std::string> offered_ids, AllOfferedWheelIds(sqlite));
    const std::set offered(offered_ids.begin(), offered_ids.end());
    std::vector<v1::Wheel> wheels;
    RETURN_IF_ERROR(VisitWheels(sqlite, [&](const v1::Wheel& wheel) {
      if (wheel.state() == v1::Wheel::REMOVED) return;
      wheels.emplace_back(wheel).clear_report();
      // People's requirements files name what a machine's index has offered.
      if (wheel.state() == v1::Wheel::PUBLISHED && offered.contains(wheel.id())) wheels.back().set_pinned(true);
    }));
    for (const auto& [id, reason] : WheelsToRemove(std::move(wheels), retention_, now_))
      expired_[{FileReference::kWheel, id}] = reason;
    const auto expire = [&](FileReference::Kind kind, const std::vector<std::string>& ids, absl::Duration max_age) {
      for (const std::string& id : ids)
        expired_[{kind, id}] = "its job ended over " + FormatWholeDays(max_age) + " ago";
    };
    ASSIGN_OR_RETURN(const auto jobs, JobsWithExpiredKeptWheels(sqlite, trusted_from_, now_ - retention_.unproven));
    expire(FileReference::kKeptWheel, jobs, retention_.unproven);
    ASSIGN_OR_RETURN(const auto attempts, AttemptsWithExpiredLogs(sqlite, now_ - retention_.logs));
    expire(FileReference::kLog, attempts, retention_.logs);
    return absl::OkStatus();
  }

  // Finding and dropping are one transaction, so that a wheel that has just been pinned stays.
  absl::Status DropExpired() {
    return stores_.database.Write([&](Sqlite& sqlite) {
      RETURN_IF_ERROR(FindExpired(sqlite));
      for (const auto& [owner, reason] : expired_)
        RETURN_IF_ERROR(DropReference(sqlite, owner.first, owner.second, reason));
      return DeleteDownloadsBefore(sqlite, now_ - retention_.logs);
    });
  }

  void SweepBlob(const DiskFile& file) {
    if (inventory_.required.contains(file.path)) {
      SweepReferenced(file);
    } else if (inventory_.unreferenced_inputs.contains(file.path)) {
      const absl::Time last_use = inventory_.unreferenced_inputs.at(file.path);
      if (now_ - last_use > retention_.unproven && (last_use >= trusted_from_ || last_use == absl::UnixEpoch()))
        Remove(file, kOrphanGracePeriod, "input", file.path, "no wheel or recent job needs it");
    } else if (file.is_partial_upload()) {
      Remove(file, kPartialUploadLifetime, "upload", file.path, "it broke off, and was not taken up");
    } else if (stores_.blobs.IsTracked(file.name())) {
      Remove(file, kOrphanGracePeriod, "orphan", file.path, "nothing names it");
    } else {
      SweepUntracked(file);
    }
  }

  void SweepReferenced(const DiskFile& file) {
    const auto [first, end] = inventory_.required.equal_range(file.path);
    const bool all_expired =
        std::all_of(first, end, [&](const auto& entry) { return expired_.contains(OwnerOf(entry.second)); });
    if (!dry_run_) stores_.blobs.SetTracked(file.name(), all_expired);
    if (!all_expired) return;
    const FileReference& reference = first->second;
    const Owner owner = OwnerOf(reference);
    // Only a wheel's own row can refer to its file, whereas an identical log or METADATA may just have been stored
    // again.
    Remove(file, reference.kind == FileReference::kWheel ? -absl::InfiniteDuration() : kOrphanGracePeriod,
           ItemKindOf(owner), reference.description, expired_.at(owner));
  }

  void SweepUntracked(const DiskFile& file) {
    if (with_orphans_) return Remove(file, kOrphanGracePeriod, "orphan", file.path, "the database does not know it");
    response_.set_orphans_left(response_.orphans_left() + 1);
  }

  // Removes and reports the file, if it is older than `min_age`.
  void Remove(const DiskFile& file, absl::Duration min_age, const char* kind, const std::string& name,
              const std::string& reason) {
    if (now_ - file.modify_time <= min_age) return;
    if (!dry_run_) {
      if (!stores_.blobs.RemoveUnlessTouched(stores_.state / file.path, file.modify_time)) return;
      stores_.blobs.SetTracked(file.name(), false);
    }
    v1::CollectGarbageResponse::Item& item = *response_.add_items();
    item.set_kind(kind);
    item.set_name(PrintableLine(name));
    item.set_size_bytes(file.size_bytes);
    item.set_reason(reason);
    response_.set_size_bytes(response_.size_bytes() + file.size_bytes);
  }

  const StoreMaintenance::Stores& stores_;
  Retention retention_;
  const absl::Time now_;
  const bool dry_run_;
  const bool with_orphans_;
  // The kept wheels and inputs of jobs that ended before this time stay.
  absl::Time trusted_from_ = absl::InfinitePast();
  Inventory inventory_;
  ExpiredOwners expired_;
  v1::CollectGarbageResponse response_;
};

}  // namespace

absl::StatusOr<v1::CollectGarbageResponse> StoreMaintenance::CollectGarbage(bool dry_run, bool with_orphans) {
  std::unique_lock lock(files_mutex_, std::defer_lock);
  if (!dry_run && !lock.try_lock())
    return absl::FailedPreconditionError("a backup, fsck or gc is under way; try again when it has ended");
  return GcRun(stores_, retention_, clock_(), dry_run, with_orphans).Run();
}

}  // namespace wheelfarm
