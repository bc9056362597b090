#include <fcntl.h>

#include "common/base/status.h"
#include "coordinator/db/labels.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/maintenance/inventory.h"
#include "coordinator/maintenance/store_maintenance.h"

namespace wheelfarm {
namespace {

using Send = absl::FunctionRef<absl::Status(const v1::BackupPiece&)>;

v1::BackupPiece StartOf(const std::string& path) {
  v1::BackupPiece piece;
  piece.set_path(path);
  return piece;
}

absl::Status SendFile(const v1::BackupPiece& start, absl::FunctionRef<absl::Status(ByteSink)> read, Send send) {
  RETURN_IF_ERROR(send(start));
  v1::BackupPiece piece;
  return read([&](absl::string_view bytes) {
    piece.set_data(bytes.data(), bytes.size());
    return send(piece);
  });
}

absl::Status SendStored(const fs::path& state, const std::string& path, FileReference::Owner owner, Send send) {
  const absl::StatusOr<Fd> file = OpenFile(state / path, O_RDONLY);
  if (!absl::IsNotFound(file.status())) {
    RETURN_IF_ERROR(file.status());
    return SendFile(
        StartOf(path), [&](ByteSink sink) { return ReadInChunks(*file, sink); }, send);
  }
  if (owner == FileReference::kLayer) return absl::OkStatus();  // It was evicted since, and can be prepared again.
  v1::BackupPiece piece = StartOf(path);
  piece.set_missing(true);
  return send(piece);
}

absl::Status HasMoreThanTheFarm() {
  return absl::FailedPreconditionError(
      "that directory is the backup of another farm, or has wheels that this farm's database is too old to know, and "
      "stays as it was; check WHEELFARM_COORDINATOR, or name a new directory");
}

// A backup in format 1 does not name its newest wheel, so a restored farm goes by its files.
absl::Status CheckKnowsFiles(Sqlite& sqlite, const Inventory& inventory, const v1::BackupRequest& request) {
  ASSIGN_OR_RETURN(const absl::Time restored, LastRestore(sqlite));
  if (!request.newest_wheel_id().empty() || restored == absl::InfinitePast()) return absl::OkStatus();
  for (const std::string& path : request.paths()) {
    if (path.starts_with(kBlobsName) && !inventory.needed.contains(path) &&
        !inventory.unreferenced_inputs.contains(path))
      return HasMoreThanTheFarm();
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status StoreMaintenance::Backup(const v1::BackupRequest& request, Send send) {
  if (!request.newest_wheel_id().empty() &&
      absl::IsNotFound(FindWheel(stores_.database, request.newest_wheel_id()).status())) {
    return HasMoreThanTheFarm();
  }
  const std::shared_lock lock(files_mutex_);
  ASSIGN_OR_RETURN(const ScratchDirectory scratch, ScratchDirectory::Create(stores_.blobs.scratch()));
  const fs::path copy = scratch.path() / kDatabaseName;
  {
    ASSIGN_OR_RETURN(Sqlite live, stores_.database.OpenReader());
    RETURN_IF_ERROR(live.RunScript("PRAGMA query_only = OFF"));
    RETURN_IF_ERROR(live.Run("VACUUM INTO ?", {copy.string()}));
  }
  ASSIGN_OR_RETURN(Sqlite snapshot, Sqlite::Open(copy));
  ASSIGN_OR_RETURN(const Inventory inventory, Inventory::Read(snapshot));
  RETURN_IF_ERROR(CheckKnowsFiles(snapshot, inventory, request));
  std::map<std::string, FileReference::Owner> files;
  for (const auto& [path, named] : inventory.needed) files.emplace(path, named.owner);
  for (const auto& [path, last_use] : inventory.unreferenced_inputs) {
    if (clock_() - last_use <= retention_.unproven && PathExists(stores_.state / path))
      files.emplace(path, FileReference::kInput);
  }

  const std::set<std::string> unchanged(request.paths().begin(), request.paths().end());
  for (const auto& [path, owner] : files) {
    v1::BackupPiece piece = StartOf(path);
    piece.set_unchanged(true);
    RETURN_IF_ERROR(unchanged.contains(path) ? send(piece) : SendStored(stores_.state, path, owner, send));
  }
  std::vector<std::string> unarchived;
  RETURN_IF_ERROR(snapshot.Query("SELECT id FROM attempts WHERE log_sha256 IS NULL", {},
                                 [&](SqlRow& row) { unarchived.push_back(row.Text()); }));
  for (const std::string& id : unarchived) {
    const auto read = [&](ByteSink sink) { return stores_.logs.Read(id, 0, sink); };
    RETURN_IF_ERROR(SendFile(StartOf(fs::path(kLogsName) / (id + ".log")), read, send));
  }
  ASSIGN_OR_RETURN(const Fd database, OpenFile(copy, O_RDONLY));
  v1::BackupPiece start = StartOf(kDatabaseName);
  ASSIGN_OR_RETURN(*start.mutable_newest_wheel_id(), NewestWheelId(snapshot));
  return SendFile(
      start, [&](ByteSink sink) { return ReadInChunks(database, sink); }, send);
}

}  // namespace wheelfarm
