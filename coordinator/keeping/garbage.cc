#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "coordinator/keeping/inventory.h"
#include "coordinator/keeping/keeper.h"
#include "coordinator/store/labels.h"
#include "coordinator/store/wheel_records.h"

namespace wheelfarm {
namespace {

// Long enough for a worker whose link is down over a weekend.
constexpr absl::Duration kBrokenUploadsStay = absl::Hours(3 * 24);

// The rows that retention gives up, each with the reason.
using Claim = std::pair<NamedFile::Owner, std::string>;
using Expired = std::map<Claim, std::string>;

Claim ClaimOf(const NamedFile& file) {
  return {file.owner == NamedFile::kMetadata ? NamedFile::kWheel : file.owner, file.key};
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
    expired[{NamedFile::kWheel, id}] = reason;
  const auto expire = [&](NamedFile::Owner owner, absl::Duration longest) {
    return [&expired, owner, longest](SqlRow& row) {
      expired[{owner, row.Text()}] = "its job ended over " + InDays(longest) + " ago";
    };
  };
  RETURN_IF_ERROR(sqlite.Query("SELECT id FROM jobs WHERE kept_wheel != x'' AND end_us < ? AND end_us >= ?",
                               {MicrosBefore(now, retention.unproven), absl::ToUnixMicros(trusted_from)},
                               expire(NamedFile::kKeptWheel, retention.unproven)));
  RETURN_IF_ERROR(
      sqlite.Query("SELECT attempts.id FROM attempts JOIN jobs ON jobs.id = job_id "
                   "WHERE length(log_sha256) = 64 AND jobs.end_us < ? AND NOT EXISTS (SELECT 1 FROM wheels WHERE "
                   "(wheels.job_id = jobs.id OR wheels.id = gpu_check_of) AND wheels.state != 'REMOVED')",
                   {MicrosBefore(now, retention.logs)}, expire(NamedFile::kLog, retention.logs)));
  return expired;
}

const char* KindOf(NamedFile::Owner owner) {
  return owner == NamedFile::kWheel ? "wheel" : owner == NamedFile::kKeptWheel ? "unproven wheel" : "log";
}

class Collection {
 public:
  Collection(const Keeper::Stores& stores, const Retention& retention, absl::Time now, bool dry_run, bool with_orphans)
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
          RETURN_IF_ERROR(DropClaim(sqlite, claim.first, claim.second, reason));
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
      const NamedFile& named = first->second;
      // Only a wheel's own row can name its file, whereas an equal log or METADATA may have just been stored again.
      Remove(file, named.owner == NamedFile::kWheel ? -absl::InfiniteDuration() : Keeper::kGrace,
             KindOf(ClaimOf(named).first), named.subject, expired_.at(ClaimOf(named)));
    } else if (const auto spare = inventory_.spare.find(file.path); spare != inventory_.spare.end()) {
      if (now_ - spare->second > retention_.unproven &&
          (spare->second >= trusted_from_ || spare->second == absl::Time()))
        Remove(file, Keeper::kGrace, "input", file.path, "no wheel or recent job needs it");
    } else if (fs::path(file.path).parent_path().filename() == BlobStore::kPartial) {
      Remove(file, kBrokenUploadsStay, "upload", file.path, "it broke off, and was not taken up");
    } else if (stores_.blobs.IsTracked(name)) {
      Remove(file, Keeper::kGrace, "orphan", file.path, "nothing names it");
    } else {
      ConsiderUnknown(file);
    }
  }

  void ConsiderUnknown(const DiskFile& file) {
    if (with_orphans_) return Remove(file, Keeper::kGrace, "orphan", file.path, "the database does not know it");
    response_.set_orphans_left(response_.orphans_left() + 1);
  }

  void Remove(const DiskFile& file, absl::Duration least_age, const char* kind, const std::string& name,
              const std::string& reason) {
    if (now_ - file.time <= least_age) return;
    if (!response_.dry_run() && !stores_.blobs.RemoveUnlessRenewed(stores_.state / file.path, file.time)) return;
    if (!response_.dry_run()) stores_.blobs.SetTracked(fs::path(file.path).filename(), false);
    v1::CollectGarbageResponse::Item& item = *response_.add_items();
    item.set_kind(kind);
    item.set_name(PrintableLine(name));
    item.set_size_bytes(file.size_bytes);
    item.set_reason(reason);
    response_.set_size_bytes(response_.size_bytes() + file.size_bytes);
  }

  const Keeper::Stores& stores_;
  Retention retention_;
  absl::Time trusted_from_ = absl::InfinitePast();
  const absl::Time now_;
  const bool with_orphans_;
  Inventory inventory_;
  Expired expired_;
  v1::CollectGarbageResponse response_;
};

}  // namespace

absl::StatusOr<v1::CollectGarbageResponse> Keeper::CollectGarbage(bool dry_run, bool with_orphans) {
  std::unique_lock lock(files_mutex_, std::defer_lock);
  if (!dry_run && !lock.try_lock())
    return absl::FailedPreconditionError("a backup, fsck or gc is under way; try again when it has ended");
  return Collection(stores_, retention_, clock_(), dry_run, with_orphans).Run();
}

}  // namespace wheelfarm
