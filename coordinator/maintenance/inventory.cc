#include "coordinator/maintenance/inventory.h"

#include <absl/strings/str_cat.h>
#include <sys/stat.h>

#include "common/base/status.h"
#include "common/spec/identity.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/storage/blob_store.h"
#include "coordinator/storage/log_store.h"
#include "wheelfarm/v1/toolchain.pb.h"

namespace wheelfarm {
namespace {

void Add(Inventory& inventory, const std::string& sha256, FileReference file) {
  const char* store = file.owner == FileReference::kLayer ? kLayersName : kBlobsName;
  if (IsSha256Hex(sha256)) inventory.needed.emplace(PathInState(store, sha256), std::move(file));
}

absl::Status AddWheels(Sqlite& sqlite, Inventory& inventory) {
  RETURN_IF_ERROR(VisitWheels(sqlite, [&](const v1::Wheel& wheel) {
    const std::string name = absl::StrCat("wheel ", wheel.id(), ", ", wheel.filename());
    // That of a removed wheel is what builds it again.
    Add(inventory, wheel.provenance_sha256(), {FileReference::kProvenance, wheel.id(), "the provenance of " + name});
    if (wheel.state() == v1::Wheel::REMOVED) return;
    Add(inventory, wheel.file().sha256(), {FileReference::kWheel, wheel.id(), name});
    Add(inventory, wheel.metadata_sha256(), {FileReference::kMetadata, wheel.id(), "the metadata of " + name});
  }));
  return sqlite.Query("SELECT id, kept_wheel FROM jobs WHERE kept_wheel != x''", {}, [&](SqlRow& row) {
    const std::string id = row.Text();
    v1::KeptWheel kept;
    row.Message(&kept);
    const std::string name = "the unproven wheel of job " + id;
    Add(inventory, kept.file().sha256(), {FileReference::kKeptWheel, id, name});
    Add(inventory, kept.provenance_sha256(), {FileReference::kKeptWheel, id, "the provenance of " + name});
  });
}

// A wheel is built again from its inputs. An imported one is not, and its original would double its size.
absl::Status AddInputs(Sqlite& sqlite, Inventory& inventory) {
  const auto read = [&](SqlRow& row) {
    const std::string id = row.Text();
    v1::Spec spec;
    row.Message(&spec);
    const std::string last_job = row.Text();
    const bool is_active = row.Integer() != 0;
    const absl::Time last_end = absl::FromUnixMicros(row.Integer());
    const bool has_wheel = row.Integer() != 0;
    for (const std::string& sha256 : StoredInputs(spec)) {
      if (is_active || (has_wheel && !IsImport(spec))) {
        Add(inventory, sha256, {FileReference::kInput, id, "an input of job " + last_job});
      } else {
        absl::Time& time = inventory.unreferenced_inputs[PathInState(kBlobsName, sha256)];
        if (!has_wheel) time = std::max(time, last_end);
      }
    }
  };
  return sqlite.Query(
      "SELECT specs.id, spec, max(jobs.id), max(end_us IS NULL AND gpu_check_of = ''), max(end_us), "
      "EXISTS (SELECT 1 FROM wheels WHERE wheels.spec_id = specs.id AND wheels.state != 'REMOVED') "
      "FROM specs JOIN jobs ON jobs.spec_id = specs.id GROUP BY specs.id",
      {}, read);
}

absl::Status AddLogsAndLayers(Sqlite& sqlite, Inventory& inventory) {
  RETURN_IF_ERROR(sqlite.Query("SELECT id, log_sha256, job_id, number FROM attempts", {}, [&](SqlRow& row) {
    const std::string id = row.Text();
    const std::string sha256 = row.Text();
    const std::string job = row.Text();
    Add(inventory, sha256, {FileReference::kLog, id, absl::StrCat("the log of job ", job, ", attempt ", row.Text())});
  }));
  return sqlite.Query("SELECT layer FROM layers", {}, [&](SqlRow& row) {
    v1::StoredLayer layer;
    row.Message(&layer);
    Add(inventory, layer.sha256(),
        {FileReference::kLayer, layer.key(), absl::StrCat("a layer: ", layer.part(), " ", layer.version())});
  });
}

}  // namespace

absl::StatusOr<Inventory> Inventory::Read(Sqlite& sqlite) {
  Inventory inventory;
  // At one moment, or a kept wheel could be missed as it is published.
  RETURN_IF_ERROR(sqlite.RunScript("BEGIN"));
  absl::Status status = AddWheels(sqlite, inventory);
  status.Update(AddInputs(sqlite, inventory));
  status.Update(AddLogsAndLayers(sqlite, inventory));
  status.Update(sqlite.RunScript("ROLLBACK"));
  RETURN_IF_ERROR(status);
  std::erase_if(inventory.unreferenced_inputs,
                [&](const auto& entry) { return inventory.needed.contains(entry.first); });
  return inventory;
}

absl::Status DropReference(Sqlite& sqlite, FileReference::Owner owner, const std::string& key,
                           const std::string& reason) {
  if (owner == FileReference::kLog)
    return sqlite.Run("UPDATE attempts SET log_sha256 = ? WHERE id = ?", {LogStore::kRemoved, key});
  if (owner == FileReference::kKeptWheel) return sqlite.Run("UPDATE jobs SET kept_wheel = x'' WHERE id = ?", {key});
  return ChangeWheel(sqlite, key, [&](v1::Wheel& wheel) {
    if (owner == FileReference::kProvenance) {
      wheel.clear_provenance_sha256();
    } else {
      wheel.set_state(v1::Wheel::REMOVED);
      wheel.set_reason(reason);
    }
    return absl::OkStatus();
  });
}

std::string PathInState(const char* store, const std::string& sha256) { return ShardedPath(store, sha256); }

std::vector<DiskFile> FilesUnder(const fs::path& state, const char* store) {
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
