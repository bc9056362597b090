// What the state directory holds, as in 'wheelfarm admin usage'.
#include <absl/algorithm/container.h>

#include "common/base/status.h"
#include "coordinator/db/job_records.h"
#include "coordinator/maintenance/inventory.h"
#include "coordinator/maintenance/store_maintenance.h"

namespace wheelfarm {
namespace {

const char* UsageKindOf(FileReference::Kind kind) {
  switch (kind) {
    case FileReference::kWheel:
    case FileReference::kMetadata:
    case FileReference::kProvenance:
      return "wheels";
    case FileReference::kKeptWheel:
      return "unproven wheels";
    case FileReference::kLog:
      return "logs";
    case FileReference::kInput:
      return "inputs";
    case FileReference::kLayer:
      break;
  }
  return "layers";
}

class UsageTotals {
 public:
  void Add(const std::string& kind, const std::string& owner, int64_t files, int64_t bytes) {
    v1::DiskUsageResponse::Entry& entry = entries_[{kind, owner}];
    entry.set_kind(kind);
    entry.set_owner(owner);
    entry.set_files(entry.files() + files);
    entry.set_size_bytes(entry.size_bytes() + bytes);
  }

  void AddFile(const std::string& kind, const fs::path& path) {
    std::error_code error;
    if (const auto size = fs::file_size(path, error); !error) Add(kind, "", 1, static_cast<int64_t>(size));
  }

  v1::DiskUsageResponse Sum() const {
    v1::DiskUsageResponse response;
    for (const auto& [key, entry] : entries_) {
      *response.add_entries() = entry;
      response.set_size_bytes(response.size_bytes() + entry.size_bytes());
    }
    absl::c_stable_sort(*response.mutable_entries(),
                        [](const auto& a, const auto& b) { return a.size_bytes() > b.size_bytes(); });
    return response;
  }

 private:
  std::map<std::pair<std::string, std::string>, v1::DiskUsageResponse::Entry> entries_;
};

}  // namespace

absl::StatusOr<v1::DiskUsageResponse> StoreMaintenance::DiskUsage(int64_t cache_files, int64_t cache_bytes) const {
  ASSIGN_OR_RETURN(Sqlite reader, stores_.database.OpenReader());
  ASSIGN_OR_RETURN(const Inventory inventory, Inventory::Read(reader));
  ASSIGN_OR_RETURN(auto askers, FirstAskers(reader));
  ASSIGN_OR_RETURN(auto uploaders, FirstUploaders(reader));
  UsageTotals totals;
  for (const char* store : {kBlobsName, kLayersName}) {
    for (const DiskFile& file : ListStoreFiles(stores_.state, store)) {
      // A file that several rows refer to is stored once, and so counts once.
      const auto first = inventory.required.lower_bound(file.path);
      if (first == inventory.required.end() || first->first != file.path) {
        totals.Add(inventory.Contains(file.path) ? "inputs" : "unreferenced", uploaders[file.name()], 1,
                   file.size_bytes);
      } else {
        const FileReference& reference = first->second;
        totals.Add(UsageKindOf(reference.kind),
                   reference.kind == FileReference::kInput ? uploaders[file.name()] : askers[reference.job_id], 1,
                   file.size_bytes);
      }
    }
  }
  for (const fs::path& log : ListOrEmpty(stores_.state / kLogsName)) totals.AddFile("logs", log);
  for (const char* suffix : {"", "-wal"})
    totals.AddFile("database", stores_.state / (std::string(kDatabaseName) + suffix));
  totals.Add("cache", "", cache_files, cache_bytes);
  v1::DiskUsageResponse response = totals.Sum();
  std::error_code error;
  const fs::space_info space = fs::space(stores_.state, error);
  if (!error) response.set_free_bytes(static_cast<int64_t>(space.available));
  return response;
}

}  // namespace wheelfarm
