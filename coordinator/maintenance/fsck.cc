// The check of the stored files, as in 'wheelfarm admin fsck'.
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

// These are values of Problem.kind.
constexpr const char* kMissing = "missing";
constexpr const char* kDamaged = "damaged";
// The cause may be temporary, so a repair drops nothing for this.
constexpr const char* kUnreadable = "unreadable";

v1::CheckStoreResponse::Problem& AddProblem(const char* kind, const std::string& path, const std::string& subject,
                                            v1::CheckStoreResponse& response) {
  v1::CheckStoreResponse::Problem& problem = *response.add_problems();
  problem.set_kind(kind);
  problem.set_path(PrintableLine(path));
  problem.set_subject(PrintableLine(subject));
  return problem;
}

// The result of reading one required file.
struct FileCheck {
  std::string path;
  int64_t size_bytes = 0;
  // The kind of problem, or null if the file is intact.
  const char* problem = nullptr;
};

// Fails only if it is cancelled.
absl::Status VerifyFile(const fs::path& state, FileCheck& check, absl::FunctionRef<absl::Status()> check_cancelled) {
  const absl::StatusOr<Fd> file = OpenFile(state / check.path, O_RDONLY);
  if (!file.ok()) {
    check.problem = absl::IsNotFound(file.status()) ? kMissing : kUnreadable;
    return absl::OkStatus();
  }
  Sha256 hash;
  const absl::Status read = ReadAndHash(*file, hash, [&](absl::string_view) { return check_cancelled(); });
  RETURN_IF_ERROR(check_cancelled());
  check.size_bytes = hash.size_bytes();
  if (hash.FinishHex() != fs::path(check.path).filename()) check.problem = read.ok() ? kDamaged : kUnreadable;
  return absl::OkStatus();
}

// Returns whether the reference was repaired.
absl::StatusOr<bool> Repair(const StoreMaintenance::Stores& stores, const FileReference& reference,
                            const char* problem) {
  // An input has no row of its own to drop. Its next upload repairs it.
  if (reference.kind == FileReference::kInput || problem == kUnreadable) return false;
  if (reference.kind == FileReference::kMetadata) {
    ASSIGN_OR_RETURN(const v1::Wheel wheel, FindWheel(stores.database, reference.row_key));
    const absl::StatusOr<WheelFile> file = WheelFile::Open(stores.blobs.Find(wheel.file().sha256()).value_or(""));
    // If the wheel is lost too, the repair of the wheel's own reference drops this one with it.
    return !file.ok() || stores.blobs.Put(file->metadata).value_or("") == wheel.metadata_sha256();
  }
  if (reference.kind == FileReference::kLayer) {
    RETURN_IF_ERROR(stores.layers.EvictFile(reference.sha256));
    return true;
  }
  RETURN_IF_ERROR(stores.database.Write([&](Sqlite& sqlite) {
    return DropReference(sqlite, reference.kind, reference.row_key, std::string("a file was ") + problem);
  }));
  return true;
}

// Lets gc remove the files of a row whose references a repair has dropped.
void TrackFilesOf(const std::string& row_key, const Inventory& inventory, const BlobStore& blobs) {
  for (const auto& [path, reference] : inventory.required) {
    if (reference.row_key == row_key) blobs.SetTracked(reference.sha256, true);
  }
}

}  // namespace

absl::StatusOr<v1::CheckStoreResponse> StoreMaintenance::Check(bool repair,
                                                               absl::FunctionRef<absl::Status()> check_cancelled) {
  const std::shared_lock lock(files_mutex_);
  v1::CheckStoreResponse response;
  ASSIGN_OR_RETURN(Sqlite reader, stores_.database.OpenReader());
  for (const std::string& problem : FindDatabaseCorruption(reader))
    AddProblem(kDamaged, kDatabaseName, problem, response);
  if (!response.problems().empty()) return response;  // The database's references cannot be trusted.

  ASSIGN_OR_RETURN(const Inventory before, Inventory::Read(reader));
  std::vector<FileCheck> checks;
  for (const auto& [path, reference] : before.required) {
    if (checks.empty() || checks.back().path != path) checks.push_back({path});
  }
  RETURN_IF_ERROR(ForEachInParallel(
      checks.size(), [&](std::size_t index) { return VerifyFile(stores_.state, checks[index], check_cancelled); }));
  std::vector<DiskFile> files = ListStoreFiles(stores_.state, kBlobsName);
  absl::c_move(ListStoreFiles(stores_.state, kLayersName), std::back_inserter(files));

  // Meanwhile layers may have been evicted, and new references added.
  ASSIGN_OR_RETURN(const Inventory after, Inventory::Read(reader));
  for (const FileCheck& check : checks) {
    response.set_files(response.files() + 1);
    response.set_size_bytes(response.size_bytes() + check.size_bytes);
    if (check.problem == nullptr) continue;
    for (auto [entry, end] = after.required.equal_range(check.path); entry != end; ++entry) {
      const FileReference& reference = entry->second;
      ASSIGN_OR_RETURN(const bool repaired, repair ? Repair(stores_, reference, check.problem) : false);
      AddProblem(check.problem, check.path, reference.description, response).set_repaired(repaired);
      if (repaired) TrackFilesOf(reference.row_key, after, stores_.blobs);
    }
  }
  for (const DiskFile& file : files) {
    if (file.is_partial_upload() || before.required.contains(file.path) || after.Contains(file.path)) continue;
    AddProblem("orphaned", file.path, "nothing names it", response);
  }
  return response;
}

}  // namespace wheelfarm
