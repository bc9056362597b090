// Writes and restores backups of a coordinator's state.
//
// A backup has the layout of a state directory, and two more files. SHA256SUMS, the manifest, lists the files of the
// last complete backup in sha256sum's format. NEWEST_WHEEL has the id of that backup's newest wheel.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "common/base/cancellation.h"
#include "common/base/files.h"
#include "wheelfarm/v1/command.pb.h"
#include "wheelfarm/v1/keeping.pb.h"

namespace wheelfarm {

// Makes the Farm service's Backup call, and passes each piece of the reply to the visitor.
using BackupPieceVisitor = absl::FunctionRef<absl::Status(const v1::BackupPiece&)>;
using BackupCall = absl::FunctionRef<absl::Status(const v1::BackupRequest&, BackupPieceVisitor)>;

// Creates a backup in `directory`, or brings the one there up to date. If this fails or is killed, the earlier backup
// can still be restored. The summary lists as lost the files that the farm could not send intact.
//
// Errors:
// * INVALID_ARGUMENT: the directory holds something else, or cannot be written.
// * FAILED_PRECONDITION: the directory is another farm's backup, or another backup is writing to it.
// * DATA_LOSS: the coordinator's reply is incomplete, or names an unknown file.
absl::StatusOr<v1::BackupSummary> WriteBackup(const fs::path& directory, BackupCall call);

struct RestoreResult {
  // The summary lists as lost the files that the backup does not have intact.
  v1::BackupSummary summary;
  // Whether the state had a database, which was left as it was.
  bool had_database = false;
};

// Copies a backup into the directory `state`, whose coordinator must be stopped. If the state has a database, only its
// missing and damaged blobs and layers are copied. Otherwise everything is copied, and the database last.
//
// Errors:
// * INVALID_ARGUMENT: `backup` is not a complete backup, or the state's database is damaged or another farm's.
// * ALREADY_EXISTS: a process is using the state.
// * DATA_LOSS: the backup's database is missing or damaged.
absl::StatusOr<RestoreResult> RestoreBackup(const fs::path& backup, const fs::path& state,
                                            const CancellationToken& stop);

}  // namespace wheelfarm
