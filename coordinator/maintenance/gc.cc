#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "coordinator/db/labels.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/maintenance/inventory.h"
#include "coordinator/maintenance/store_maintenance.h"

namespace wheelfarm {
namespace {

// Long enough for a worker whose link is down over a weekend.
constexpr absl::Duration kBrokenUploadsStay = absl::Hours(3 * 24);

// The rows that retention gives up, each with the reason.
using Claim = std::pair<FileReference::Owner, std::string>;
using Expired = std::map<Claim, std::string>;

Claim ClaimOf(const FileReference& file) {
  return {file.owner == FileReference::kMetadata ? FileReference::kWheel : file.owner, file.key};
}

int64_t MicrosBefore(absl::Time now, absl::Duration time) { return absl::ToUnixMicros(now - time); }

// The wheels of jobs that ended before `trusted_from` stay.
absl::StatusOr<Expired> FindExpired(Sqlite& sqlite, const Retention& retention, absl::Time trusted_from,
                                    absl::Time now) {
  std::vector<v1::Wheel> wheels;
  RETURN_IF_ERROR(VisitWheels(sqlite, [&](const v1::Wheel& wheel) {
    if (wheel.state() != v1::Wheel::REMOVED) wheels.emplace_back(wheel).clear_report();
  }));
  Expired expired;
  for (const auto& [id, reason] : WheelsToRemove(std::move(wheels), retention, now))
    expired[{FileReference::kWheel, id}] = reason;
  const auto expire = [&](FileReference::Owner owner, absl::Duration max_age) {
    return [&expired, owner, max_age](SqlRow& row) {
      expired[{owner, row.Text()}] = "its job ended over " + InDays(max_age) + " ago";
    };
  };
  RETURN_IF_ERROR(sqlite.Query("SELECT id FROM jobs WHERE kept_wheel != x'' AND end_us < ? AND end_us >= ?",
                               {MicrosBefore(now, retention.unproven), absl::ToUnixMicros(trusted_from)},
                               expire(FileReference::kKeptWheel, retention.unproven)));
  RETURN_IF_ERROR(
      sqlite.Query("SELECT attempts.id FROM attempts JOIN jobs ON jobs.id = job_id "
                   "WHERE length(log_sha256) = 64 AND jobs.end_us < ? AND NOT EXISTS (SELECT 1 FROM wheels WHERE "
                   "(wheels.job_id = jobs.id OR wheels.id = gpu_check_of) AND wheels.state != 'REMOVED')",
                   {MicrosBefore(now, retention.logs)}, expire(FileReference::kLog, retention.logs)));
  return expired;
}

const char* ClassOf(FileReference::Owner owner) {
  return owner == FileReference::kWheel ? "wheel" : owner == FileReference::kKeptWheel ? "unproven wheel" : "log";
}

class Collection {
 public:
  Collection(const StoreMaintenance::Stores& stores, const Retention& retention, absl::Time now, bool dry_run,
             bool with_orphans)
      : stores_(stores), retention_(retention), now_(now), with_orphans_(with_orphans) {
    response_.set_dry_run(dry_run);
  }

  absl::StatusOr<v1::CollectGarbageResponse> Run() {
    ASSIGN_OR_RETURN(Sqlite reader, stores_.database.OpenReader());
    ASSIGN_OR_RETURN(inventory_, Inventory::Read(reader));
    // A restored database does not know what was downloaded after its backup, or which unproven wheels were published.
    ASSIGN_OR_RETURN(const absl::Time restored, LastRestore(reader));
    if (now_ - restored < retention_.wheels) retention_.wheels = absl::InfiniteDuration();
    if (!with_orphans_) trusted_from_ = restored;
    if (response_.dry_run()) {
      ASSIGN_OR_RETURN(expired_, FindExpired(reader, retention_, trusted_from_, now_));
    } else {
      // In one transaction, so that a wheel that has just been pinned stays.
      RETURN_IF_ERROR(stores_.database.Write([&](Sqlite& sqlite) {
        ASSIGN_OR_RETURN(expired_, FindExpired(sqlite, retention_, trusted_from_, now_));
        for (const auto& [claim, reason] : expired_)
          RETURN_IF_ERROR(DropReference(sqlite, claim.first, claim.second, reason));
        return absl::OkStatus();
      }));
    }
    for (const DiskFile& file : FilesUnder(stores_.state, kBlobsName)) Consider(file);
    for (const DiskFile& file : FilesUnder(stores_.state, kLayersName)) {
      // The layer store removes those that it knows.
      if (!inventory_.needed.contains(file.path) && !stores_.layers.files().IsTracked(fs::path(file.path).filename()))
        ConsiderUnknown(file);
    }
    return response_;
  }

 private:
  void Consider(const DiskFile& file) {
    const std::string name = fs::path(file.path).filename();
    const auto [first, end] = inventory_.needed.equal_range(file.path);
    const auto is_expired = [&](const auto& entry) { return expired_.contains(ClaimOf(entry.second)); };
    if (first != end) {
      const bool is_given_up = std::all_of(first, end, is_expired);
      if (!response_.dry_run()) stores_.blobs.SetTracked(name, is_given_up);
      if (!is_given_up) return;
      const FileReference& named = first->second;
      // Only a wheel's own row can name its file, whereas an equal log or METADATA may have just been stored again.
      Remove(file, named.owner == FileReference::kWheel ? -absl::InfiniteDuration() : StoreMaintenance::kGrace,
             ClassOf(ClaimOf(named).first), named.subject, expired_.at(ClaimOf(named)));
    } else if (const auto unreferenced_inputs = inventory_.unreferenced_inputs.find(file.path);
               unreferenced_inputs != inventory_.unreferenced_inputs.end()) {
      if (now_ - unreferenced_inputs->second > retention_.unproven &&
          (unreferenced_inputs->second >= trusted_from_ || unreferenced_inputs->second == absl::Time()))
        Remove(file, StoreMaintenance::kGrace, "input", file.path, "no wheel or recent job needs it");
    } else if (fs::path(file.path).parent_path().filename() == BlobStore::kPartial) {
      Remove(file, kBrokenUploadsStay, "upload", file.path, "it broke off, and was not taken up");
    } else if (stores_.blobs.IsTracked(name)) {
      Remove(file, StoreMaintenance::kGrace, "orphan", file.path, "nothing names it");
    } else {
      ConsiderUnknown(file);
    }
  }

  void ConsiderUnknown(const DiskFile& file) {
    if (with_orphans_)
      return Remove(file, StoreMaintenance::kGrace, "orphan", file.path, "the database does not know it");
    response_.set_orphans_left(response_.orphans_left() + 1);
  }

  void Remove(const DiskFile& file, absl::Duration min_age, const char* kind, const std::string& name,
              const std::string& reason) {
    if (now_ - file.time <= min_age) return;
    if (!response_.dry_run() && !stores_.blobs.RemoveUnlessTouched(stores_.state / file.path, file.time)) return;
    if (!response_.dry_run()) stores_.blobs.SetTracked(fs::path(file.path).filename(), false);
    v1::CollectGarbageResponse::Item& item = *response_.add_items();
    item.set_kind(kind);
    item.set_name(PrintableLine(name));
    item.set_size_bytes(file.size_bytes);
    item.set_reason(reason);
    response_.set_size_bytes(response_.size_bytes() + file.size_bytes);
  }

  const StoreMaintenance::Stores& stores_;
  Retention retention_;
  absl::Time trusted_from_ = absl::InfinitePast();
  const absl::Time now_;
  const bool with_orphans_;
  Inventory inventory_;
  Expired expired_;
  v1::CollectGarbageResponse response_;
};

}  // namespace

absl::StatusOr<v1::CollectGarbageResponse> StoreMaintenance::CollectGarbage(bool dry_run, bool with_orphans) {
  std::unique_lock lock(files_mutex_, std::defer_lock);
  if (!dry_run && !lock.try_lock())
    return absl::FailedPreconditionError("a backup, fsck or gc is under way; try again when it has ended");
  return Collection(stores_, retention_, clock_(), dry_run, with_orphans).Run();
}

}  // namespace wheelfarm
