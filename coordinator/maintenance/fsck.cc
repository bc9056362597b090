#include <absl/algorithm/container.h>
#include <fcntl.h>

#include "common/base/parallel.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/wheel/wheel_file.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/maintenance/inventory.h"
#include "coordinator/maintenance/store_maintenance.h"

namespace wheelfarm {
namespace {

constexpr const char* kMissing = "missing";
constexpr const char* kDamaged = "damaged";
// Perhaps only for now, so nothing is given up for it.
constexpr const char* kUnreadable = "unreadable";

v1::CheckStoreResponse::Problem& AddProblem(const char* kind, const std::string& path, const std::string& subject,
                                            v1::CheckStoreResponse& response) {
  v1::CheckStoreResponse::Problem& problem = *response.add_problems();
  problem.set_kind(kind);
  problem.set_path(PrintableLine(path));
  problem.set_subject(PrintableLine(subject));
  return problem;
}

void CheckDatabase(Sqlite& sqlite, v1::CheckStoreResponse& response) {
  absl::Status status = sqlite.Query("PRAGMA integrity_check(10)", {}, [&](SqlRow& row) {
    if (const std::string finding = row.Text(); finding != "ok") AddProblem(kDamaged, kDatabaseName, finding, response);
  });
  status.Update(sqlite.Query("SELECT DISTINCT \"table\" FROM pragma_foreign_key_check", {}, [&](SqlRow& row) {
    AddProblem(kDamaged, kDatabaseName, "a row of " + row.Text() + " refers to one that is gone", response);
  }));
  if (!status.ok()) AddProblem(kDamaged, kDatabaseName, std::string(status.message()), response);
}

struct Finding {
  std::string path;
  int64_t size_bytes = 0;
  // Null if the file is whole.
  const char* fault = nullptr;
};

absl::Status Examine(const fs::path& state, Finding& finding, absl::FunctionRef<absl::Status()> go_on) {
  const absl::StatusOr<Fd> file = OpenFile(state / finding.path, O_RDONLY);
  if (!file.ok()) {
    finding.fault = absl::IsNotFound(file.status()) ? kMissing : kUnreadable;
    return absl::OkStatus();
  }
  Sha256 hash;
  const absl::Status read = ReadInChunks(*file, [&](absl::string_view piece) {
    hash.Add(piece);
    return go_on();
  });
  RETURN_IF_ERROR(go_on());
  finding.size_bytes = hash.size_bytes();
  if (hash.FinishHex() != fs::path(finding.path).filename()) finding.fault = read.ok() ? kDamaged : kUnreadable;
  return absl::OkStatus();
}

// An input has no row of its own to drop. It heals when it is next uploaded.
absl::StatusOr<bool> Repair(const StoreMaintenance::Stores& stores, const Finding& finding,
                            const FileReference& named) {
  if (named.owner == FileReference::kInput || finding.fault == kUnreadable) return false;
  if (named.owner == FileReference::kMetadata) {
    ASSIGN_OR_RETURN(const v1::Wheel wheel, FindWheel(stores.database, named.key));
    const absl::StatusOr<WheelFile> file = WheelFile::Open(stores.blobs.Find(wheel.file().sha256()).value_or(""));
    // If the wheel is lost too, it is given up in its own turn.
    return !file.ok() || stores.blobs.Put(file->metadata).value_or("") == wheel.metadata_sha256();
  }
  if (named.owner == FileReference::kLayer) {
    RETURN_IF_ERROR(stores.layers.Forget(fs::path(finding.path).filename()));
    return true;
  }
  RETURN_IF_ERROR(stores.database.Write([&](Sqlite& sqlite) {
    return DropReference(sqlite, named.owner, named.key, std::string("a file was ") + finding.fault);
  }));
  return true;
}

// So that gc removes what a repair has given up.
void TrackFilesOf(const std::string& key, const Inventory& inventory, const BlobStore& blobs) {
  for (const auto& [path, named] : inventory.needed) {
    if (named.key == key) blobs.SetTracked(fs::path(path).filename(), true);
  }
}

}  // namespace

absl::StatusOr<v1::CheckStoreResponse> StoreMaintenance::Check(bool repair, absl::FunctionRef<absl::Status()> go_on) {
  const std::shared_lock lock(files_mutex_);
  v1::CheckStoreResponse response;
  ASSIGN_OR_RETURN(Sqlite reader, stores_.database.OpenReader());
  CheckDatabase(reader, response);
  if (!response.problems().empty()) return response;  // What it names cannot be trusted.

  ASSIGN_OR_RETURN(const Inventory before, Inventory::Read(reader));
  std::vector<Finding> findings;
  for (const auto& [path, named] : before.needed) {
    if (findings.empty() || findings.back().path != path) findings.push_back({path});
  }
  RETURN_IF_ERROR(ForEachInParallel(findings.size(),
                                    [&](std::size_t index) { return Examine(stores_.state, findings[index], go_on); }));
  std::vector<DiskFile> files = FilesUnder(stores_.state, kBlobsName);
  absl::c_move(FilesUnder(stores_.state, kLayersName), std::back_inserter(files));

  // Meanwhile layers may have been evicted, and new files named.
  ASSIGN_OR_RETURN(const Inventory after, Inventory::Read(reader));
  for (const Finding& finding : findings) {
    response.set_files(response.files() + 1);
    response.set_size_bytes(response.size_bytes() + finding.size_bytes);
    const auto [first, end] = after.needed.equal_range(finding.path);
    for (auto claim = first; claim != end && finding.fault != nullptr; ++claim) {
      ASSIGN_OR_RETURN(const bool repaired, repair ? Repair(stores_, finding, claim->second) : false);
      AddProblem(finding.fault, finding.path, claim->second.subject, response).set_repaired(repaired);
      if (repaired) TrackFilesOf(claim->second.key, after, stores_.blobs);
    }
  }
  for (const DiskFile& file : files) {
    const bool is_upload = fs::path(file.path).parent_path().filename() == BlobStore::kPartial;
    if (is_upload || before.needed.contains(file.path) || after.needed.contains(file.path) ||
        after.unreferenced_inputs.contains(file.path))
      continue;
    AddProblem("orphaned", file.path, "nothing names it", response);
  }
  return response;
}

}  // namespace wheelfarm
