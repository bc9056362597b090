// The layout of the coordinator's state directory, which the coordinator and the `wheelfarm` command both depend on.
// A backup has the same layout, with only the database, the blobs, the layers and the logs.
#pragma once

#include <string>

#include "common/base/files.h"

namespace wheelfarm {

inline constexpr const char* kDatabaseName = "farm.db";
// In these two directories, each file is named by its SHA-256 and lies under the first two digits of that name.
inline constexpr const char* kBlobsName = "blobs";
inline constexpr const char* kLayersName = "layers";
// This directory has ATTEMPT_ID.log for each log that has not yet been archived as a blob.
inline constexpr const char* kLogsName = "logs";
inline constexpr const char* kAdminTokenName = "admin.token";
inline constexpr const char* kWorkerTokenName = "worker.token";

// Returns whether `path`, relative to the state directory, names the database, a blob, a layer or a log. Such a path
// cannot lead out of the directory.
bool IsStateDataPath(const std::string& path);

// What the first bytes of a database file say about it.
struct DatabaseHeader {
  // Reads the header without SQLite, which would discard the write-ahead log of an empty file. Closing a file drops
  // the process's SQLite locks on it, so the calling process must not have the database open. Returns an empty header
  // if the file is missing, unreadable or not a database.
  static DatabaseHeader Read(const fs::path& path);

  // SQLite's application id, as eight hex digits. The coordinator chooses it at random when it creates a farm.
  std::string application_id;
  // The application id if the database has a farm's schema, and otherwise empty.
  std::string farm_id;
  // Whether it is a farm's database without write-ahead logging, which only a backup's is.
  bool is_from_backup = false;
};

}  // namespace wheelfarm
