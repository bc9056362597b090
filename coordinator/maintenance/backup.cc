// The coordinator's side of 'wheelfarm admin backup'.
#include <fcntl.h>

#include <set>

#include "common/base/status.h"
#include "coordinator/db/labels.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/maintenance/inventory.h"
#include "coordinator/maintenance/store_maintenance.h"

namespace wheelfarm {
namespace {

using PieceSink = absl::FunctionRef<absl::Status(const v1::BackupPiece&)>;

// Returns the piece that begins a file.
v1::BackupPiece HeaderPiece(const std::string& path) {
  v1::BackupPiece piece;
  piece.set_path(path);
  return piece;
}

// Sends `header`, and then the bytes that `read` produces.
absl::Status SendStream(const v1::BackupPiece& header, absl::FunctionRef<absl::Status(ByteSink)> read, PieceSink send) {
  RETURN_IF_ERROR(send(header));
  v1::BackupPiece piece;
  return read([&](absl::string_view bytes) {
    piece.set_data(bytes.data(), bytes.size());
    return send(piece);
  });
}

absl::Status SendFile(const v1::BackupPiece& header, const Fd& file, PieceSink send) {
  const auto read = [&](ByteSink sink) { return ReadInChunks(file, sink); };
  return SendStream(header, read, send);
}

absl::Status SendStoredFile(const fs::path& state, const std::string& path, FileReference::Kind kind, PieceSink send) {
  v1::BackupPiece header = HeaderPiece(path);
  const absl::StatusOr<Fd> file = OpenFile(state / path, O_RDONLY);
  if (file.ok()) return SendFile(header, *file, send);
  if (!absl::IsNotFound(file.status())) return file.status();
  // A layer may have been evicted since the snapshot, and can be prepared again.
  if (kind == FileReference::kLayer) return absl::OkStatus();
  header.set_missing(true);
  return send(header);
}

absl::Status UnknownBackupError() {
  return absl::FailedPreconditionError(
      "that directory is the backup of another farm, or has wheels that this farm's database is too old to know, and "
      "stays as it was; check WHEELFARM_COORDINATOR, or name a new directory");
}

// A backup in format 1 does not name its newest wheel, so a restored farm checks that it knows each of the files.
absl::Status CheckKnowsFiles(Sqlite& sqlite, const Inventory& inventory, const v1::BackupRequest& request) {
  ASSIGN_OR_RETURN(const absl::Time restored, LastRestoreTime(sqlite));
  if (!request.newest_wheel_id().empty() || restored == absl::InfinitePast()) return absl::OkStatus();
  for (const std::string& path : request.paths()) {
    if (path.starts_with(kBlobsName) && !inventory.Contains(path)) return UnknownBackupError();
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status StoreMaintenance::Backup(const v1::BackupRequest& request, PieceSink send) {
  if (!request.newest_wheel_id().empty() &&
      absl::IsNotFound(FindWheel(stores_.database, request.newest_wheel_id()).status())) {
    return UnknownBackupError();
  }
  const std::shared_lock lock(files_mutex_);
  ASSIGN_OR_RETURN(const ScratchDirectory scratch, ScratchDirectory::Create(stores_.blobs.scratch()));
  const fs::path snapshot_path = scratch.path() / kDatabaseName;
  RETURN_IF_ERROR(stores_.database.CopyTo(snapshot_path));
  ASSIGN_OR_RETURN(Sqlite snapshot, Sqlite::Open(snapshot_path));
  ASSIGN_OR_RETURN(const Inventory inventory, Inventory::Read(snapshot));
  RETURN_IF_ERROR(CheckKnowsFiles(snapshot, inventory, request));
  std::map<std::string, FileReference::Kind> files;
  for (const auto& [path, reference] : inventory.required) files.emplace(path, reference.kind);
  for (const auto& [path, last_use] : inventory.unreferenced_inputs) {
    if (clock_() - last_use <= retention_.unproven && PathExists(stores_.state / path))
      files.emplace(path, FileReference::kInput);
  }

  const std::set<std::string> unchanged(request.paths().begin(), request.paths().end());
  for (const auto& [path, kind] : files) {
    v1::BackupPiece piece = HeaderPiece(path);
    piece.set_unchanged(true);
    RETURN_IF_ERROR(unchanged.contains(path) ? send(piece) : SendStoredFile(stores_.state, path, kind, send));
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> attempt_ids, AttemptsWithLiveLogs(snapshot));
  for (const std::string& id : attempt_ids) {
    const auto read = [&](ByteSink sink) { return stores_.logs.Read(id, 0, sink); };
    RETURN_IF_ERROR(SendStream(HeaderPiece(fs::path(kLogsName) / (id + ".log")), read, send));
  }
  ASSIGN_OR_RETURN(const Fd database, OpenFile(snapshot_path, O_RDONLY));
  v1::BackupPiece header = HeaderPiece(kDatabaseName);
  ASSIGN_OR_RETURN(*header.mutable_newest_wheel_id(), NewestWheelId(snapshot));
  return SendFile(header, database, send);
}

}  // namespace wheelfarm
