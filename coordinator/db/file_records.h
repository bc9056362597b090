// The rows that refer to stored files: the logs of attempts, layers, and the references that gc, fsck and backups
// follow.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <map>
#include <string>
#include <vector>

#include "coordinator/db/database.h"
#include "wheelfarm/v1/toolchain.pb.h"

namespace wheelfarm {

// This takes the place of the digest of an archived log that was removed.
inline constexpr const char* kRemovedLogDigest = "removed";

// Returns the digest of the attempt's archived log, kRemovedLogDigest, or an empty string if the log is not archived.
absl::StatusOr<std::string> ReadLogDigest(Database& database, const std::string& attempt_id);
absl::Status SaveLogDigest(Sqlite& sqlite, const std::string& attempt_id, const std::string& sha256);

// These return the ids of attempts whose logs are not archived. The first leaves out attempts that are running.
absl::StatusOr<std::vector<std::string>> EndedAttemptsWithLiveLogs(Sqlite& sqlite);
absl::StatusOr<std::vector<std::string>> AttemptsWithLiveLogs(Sqlite& sqlite);

// Returns every stored layer, by key.
absl::StatusOr<std::map<std::string, v1::StoredLayer>> ReadLayerRows(Sqlite& sqlite);
absl::Status SaveLayerRow(Sqlite& sqlite, const v1::StoredLayer& layer);
absl::Status DeleteLayerRow(Sqlite& sqlite, const std::string& key);

// One row's reference to a stored file.
struct FileReference {
  // What the file is. An input is an uploaded tree, patch or wheel that a spec names.
  enum Kind { kWheel, kMetadata, kProvenance, kKeptWheel, kLog, kInput, kLayer };

  Kind kind;
  // The id of the wheel, job, attempt or spec, or the key of the layer.
  std::string row_key;
  std::string sha256;
  // Names the file for people, such as "the log of job 7, attempt 1".
  std::string description;
  // The job that the file belongs to, or 0 for a layer, which all jobs share.
  int64_t job_id = 0;
};

struct FileReferences {
  // The files that must exist. Several references may have the same digest.
  std::vector<FileReference> required;
  // By digest, the inputs that are not required: when the last job that used each one ended. The time is the epoch for
  // the original of a published import, which is of no further use.
  std::map<std::string, absl::Time> unreferenced_inputs;
};

// Reads all the references from one snapshot. `sqlite` must not be in a transaction.
absl::StatusOr<FileReferences> ReadFileReferences(Sqlite& sqlite);

// Returns the ids of the jobs that ended in [`from`, `before`) and still have a kept wheel.
absl::StatusOr<std::vector<std::string>> JobsWithExpiredKeptWheels(Sqlite& sqlite, absl::Time from, absl::Time before);

// Returns the ids of the attempts with archived logs whose jobs ended before `before`. A job is left out while the
// wheel that it made or checked is stored.
absl::StatusOr<std::vector<std::string>> AttemptsWithExpiredLogs(Sqlite& sqlite, absl::Time before);

// Returns the first user who uploaded each file, by its digest.
absl::StatusOr<std::map<std::string, std::string>> FirstUploaders(Sqlite& sqlite);

// Drops a row's reference to a wheel, provenance, kept wheel or log; a wheel becomes REMOVED for `reason`. The caller
// removes the files after the commit.
absl::Status DropReference(Sqlite& sqlite, FileReference::Kind kind, const std::string& row_key,
                           const std::string& reason);

}  // namespace wheelfarm
