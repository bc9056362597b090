// The two lists that gc, fsck and backups compare: the files that the database refers to, and the files on disk.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <map>
#include <string>
#include <vector>

#include "common/state/state_directory.h"
#include "coordinator/db/file_records.h"

namespace wheelfarm {

// The files that the database refers to, by their paths within the state directory. See FileReferences.
struct Inventory {
  static absl::StatusOr<Inventory> Read(Sqlite& sqlite);

  bool Contains(const std::string& path) const { return required.contains(path) || unreferenced_inputs.contains(path); }

  std::multimap<std::string, FileReference> required;
  std::map<std::string, absl::Time> unreferenced_inputs;
};

// A file in the directory of the blobs or of the layers.
struct DiskFile {
  // Returns the file's name, which is its digest unless something else put it there.
  std::string name() const { return fs::path(path).filename(); }
  bool is_partial_upload() const;

  // The path is relative to the state directory.
  std::string path;
  int64_t size_bytes = 0;
  absl::Time modify_time;
};

// Lists the files under `state`/`store`, except those that are being written.
std::vector<DiskFile> ListStoreFiles(const fs::path& state, const char* store);

}  // namespace wheelfarm
