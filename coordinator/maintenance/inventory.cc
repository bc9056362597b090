#include "coordinator/maintenance/inventory.h"

#include <sys/stat.h>

#include "common/base/status.h"
#include "coordinator/storage/blob_store.h"

namespace wheelfarm {

absl::StatusOr<Inventory> Inventory::Read(Sqlite& sqlite) {
  ASSIGN_OR_RETURN(FileReferences references, ReadFileReferences(sqlite));
  Inventory inventory;
  for (FileReference& file : references.required) {
    std::string path = ShardedPath(file.kind == FileReference::kLayer ? kLayersName : kBlobsName, file.sha256);
    inventory.required.emplace(std::move(path), std::move(file));
  }
  for (const auto& [sha256, last_use] : references.unreferenced_inputs)
    inventory.unreferenced_inputs.emplace(ShardedPath(kBlobsName, sha256), last_use);
  return inventory;
}

bool DiskFile::is_partial_upload() const { return fs::path(path).parent_path().filename() == BlobStore::kPartial; }

std::vector<DiskFile> ListStoreFiles(const fs::path& state, const char* store) {
  std::vector<DiskFile> files;
  const auto add = [&](const fs::path& path) {
    if (struct stat info{}; lstat(path.c_str(), &info) == 0 && !S_ISDIR(info.st_mode))
      files.push_back({path.lexically_relative(state), info.st_size, absl::TimeFromTimespec(info.st_mtim)});
  };
  for (const fs::path& entry : ListOrEmpty(state / store)) {
    add(entry);
    if (entry.filename() == BlobStore::kIncoming) continue;
    for (const fs::path& path : ListOrEmpty(entry)) add(path);
  }
  return files;
}

}  // namespace wheelfarm
