// Which files the database names, and which are on the disk.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "coordinator/db/sqlite.h"

namespace wheelfarm {

// Within the coordinator's state directory.
inline constexpr const char* kDatabaseName = "farm.db";
inline constexpr const char* kBlobsName = "blobs";
inline constexpr const char* kLayersName = "layers";
inline constexpr const char* kLogsName = "logs";

// One row's claim on a file.
struct FileReference {
  enum Owner { kWheel, kMetadata, kProvenance, kKeptWheel, kLog, kInput, kLayer };

  Owner owner;
  // The wheel's, job's, attempt's or spec's id, or the layer's key.
  std::string key;
  // In words.
  std::string subject;
};

struct Inventory {
  static absl::StatusOr<Inventory> Read(Sqlite& sqlite);

  // By their paths within the state directory: the files that must be there.
  std::multimap<std::string, FileReference> needed;
  // The trees, patches and imported wheels that no wheel or running job needs, with when their last job ended.
  std::map<std::string, absl::Time> unreferenced_inputs;
};

// Part of a transaction. The wheel, provenance, kept wheel or log is given up, for `reason`; its files are left to be
// removed.
absl::Status DropReference(Sqlite& sqlite, FileReference::Owner owner, const std::string& key,
                           const std::string& reason);

// The path of a blob or a layer's file, within the state directory.
std::string PathInState(const char* store, const std::string& sha256);

struct DiskFile {
  // Within the state directory.
  std::string path;
  int64_t size_bytes = 0;
  absl::Time time;
};

// Those under `state`/`store`, less what is being written.
std::vector<DiskFile> FilesUnder(const fs::path& state, const char* store);

}  // namespace wheelfarm
