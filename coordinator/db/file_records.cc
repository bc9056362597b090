#include "coordinator/db/file_records.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/spec/identity.h"
#include "coordinator/db/wheel_records.h"

namespace wheelfarm {
namespace {

absl::Status AddWheelReferences(Sqlite& sqlite, std::vector<FileReference>& required) {
  RETURN_IF_ERROR(VisitWheels(sqlite, [&](const v1::Wheel& wheel) {
    const std::string name = absl::StrCat("wheel ", wheel.id(), ", ", wheel.filename());
    // A removed wheel retains its provenance, which says how to build it again.
    required.push_back({FileReference::kProvenance, wheel.id(), wheel.provenance_sha256(), "the provenance of " + name,
                        wheel.job_id()});
    if (wheel.state() == v1::Wheel::REMOVED) return;
    required.push_back({FileReference::kWheel, wheel.id(), wheel.file().sha256(), name, wheel.job_id()});
    required.push_back(
        {FileReference::kMetadata, wheel.id(), wheel.metadata_sha256(), "the metadata of " + name, wheel.job_id()});
  }));
  return sqlite.Query("SELECT id, kept_wheel FROM jobs WHERE kept_wheel != x''", {}, [&](SqlRow& row) {
    const int64_t job_id = row.Integer();
    const std::string id = std::to_string(job_id);
    v1::KeptWheel wheel;
    row.Message(&wheel);
    const std::string name = "the unproven wheel of job " + id;
    required.push_back({FileReference::kKeptWheel, id, wheel.file().sha256(), name, job_id});
    required.push_back({FileReference::kKeptWheel, id, wheel.provenance_sha256(), "the provenance of " + name, job_id});
  });
}

// A built wheel requires its inputs, so that it can be built again. An imported wheel does not, since storing its
// original would double its size.
absl::Status AddInputReferences(Sqlite& sqlite, FileReferences& references) {
  const auto read = [&](SqlRow& row) {
    const std::string id = row.Text();
    v1::Spec spec;
    row.Message(&spec);
    const int64_t last_job = row.Integer();
    const bool is_active = row.Integer() != 0;
    const absl::Time last_end = absl::FromUnixMicros(row.Integer());
    const bool has_wheel = row.Integer() != 0;
    for (const std::string& sha256 : StoredInputs(spec)) {
      if (is_active || (has_wheel && !IsImport(spec))) {
        references.required.push_back(
            {FileReference::kInput, id, sha256, absl::StrCat("an input of job ", last_job), last_job});
      } else {
        absl::Time& last_use = references.unreferenced_inputs[sha256];
        if (!has_wheel) last_use = std::max(last_use, last_end);
      }
    }
  };
  return sqlite.Query(
      "SELECT specs.id, spec, max(jobs.id), max(end_us IS NULL AND gpu_check_of = ''), max(end_us), "
      "EXISTS (SELECT 1 FROM wheels WHERE wheels.spec_id = specs.id AND wheels.state != 'REMOVED') "
      "FROM specs JOIN jobs ON jobs.spec_id = specs.id GROUP BY specs.id",
      {}, read);
}

absl::Status AddLogAndLayerReferences(Sqlite& sqlite, std::vector<FileReference>& required) {
  RETURN_IF_ERROR(sqlite.Query("SELECT id, log_sha256, job_id, number FROM attempts", {}, [&](SqlRow& row) {
    const std::string id = row.Text();
    const std::string sha256 = row.Text();
    const int64_t job = row.Integer();
    required.push_back(
        {FileReference::kLog, id, sha256, absl::StrCat("the log of job ", job, ", attempt ", row.Text()), job});
  }));
  return sqlite.Query("SELECT layer FROM layers", {}, [&](SqlRow& row) {
    v1::StoredLayer layer;
    row.Message(&layer);
    required.push_back({FileReference::kLayer, layer.key(), layer.sha256(),
                        absl::StrCat("a layer: ", layer.part(), " ", layer.version())});
  });
}

}  // namespace

absl::StatusOr<std::string> ReadLogDigest(Database& database, const std::string& attempt_id) {
  return database.QueryText("SELECT log_sha256 FROM attempts WHERE id = ?", {attempt_id});
}

absl::Status SaveLogDigest(Sqlite& sqlite, const std::string& attempt_id, const std::string& sha256) {
  return sqlite.Run("UPDATE attempts SET log_sha256 = ? WHERE id = ?", {sha256, attempt_id});
}

absl::StatusOr<std::vector<std::string>> EndedAttemptsWithLiveLogs(Sqlite& sqlite) {
  return sqlite.QueryTexts("SELECT id FROM attempts WHERE end_us IS NOT NULL AND log_sha256 IS NULL");
}

absl::StatusOr<std::vector<std::string>> AttemptsWithLiveLogs(Sqlite& sqlite) {
  return sqlite.QueryTexts("SELECT id FROM attempts WHERE log_sha256 IS NULL");
}

absl::StatusOr<std::map<std::string, v1::StoredLayer>> ReadLayerRows(Sqlite& sqlite) {
  std::map<std::string, v1::StoredLayer> layers;
  RETURN_IF_ERROR(
      sqlite.Query("SELECT key, layer FROM layers", {}, [&](SqlRow& row) { row.Message(&layers[row.Text()]); }));
  return layers;
}

absl::Status SaveLayerRow(Sqlite& sqlite, const v1::StoredLayer& layer) {
  return sqlite.Run("REPLACE INTO layers (key, layer) VALUES (?, ?)", {layer.key(), &layer});
}

absl::Status DeleteLayerRow(Sqlite& sqlite, const std::string& key) {
  return sqlite.Run("DELETE FROM layers WHERE key = ?", {key});
}

absl::StatusOr<FileReferences> ReadFileReferences(Sqlite& sqlite) {
  FileReferences references;
  // Without one snapshot, a kept wheel could be missed while it is being published.
  RETURN_IF_ERROR(sqlite.RunScript("BEGIN"));
  absl::Status status = AddWheelReferences(sqlite, references.required);
  status.Update(AddInputReferences(sqlite, references));
  status.Update(AddLogAndLayerReferences(sqlite, references.required));
  status.Update(sqlite.RunScript("ROLLBACK"));
  RETURN_IF_ERROR(status);
  // A row has no digest if its file was never stored or has been removed.
  std::erase_if(references.required, [](const FileReference& file) { return !IsSha256Hex(file.sha256); });
  for (const FileReference& file : references.required) {
    if (file.kind != FileReference::kLayer) references.unreferenced_inputs.erase(file.sha256);
  }
  return references;
}

absl::StatusOr<std::vector<std::string>> JobsWithExpiredKeptWheels(Sqlite& sqlite, absl::Time from, absl::Time before) {
  return sqlite.QueryTexts("SELECT id FROM jobs WHERE kept_wheel != x'' AND end_us < ? AND end_us >= ?",
                           {absl::ToUnixMicros(before), absl::ToUnixMicros(from)});
}

absl::StatusOr<std::vector<std::string>> AttemptsWithExpiredLogs(Sqlite& sqlite, absl::Time before) {
  return sqlite.QueryTexts(
      "SELECT attempts.id FROM attempts JOIN jobs ON jobs.id = job_id "
      "WHERE length(log_sha256) = 64 AND jobs.end_us < ? AND NOT EXISTS (SELECT 1 FROM wheels WHERE "
      "(wheels.job_id = jobs.id OR wheels.id = gpu_check_of) AND wheels.state != 'REMOVED')",
      {absl::ToUnixMicros(before)});
}

absl::StatusOr<std::map<std::string, std::string>> FirstUploaders(Sqlite& sqlite) {
  std::map<std::string, std::string> users;
  RETURN_IF_ERROR(sqlite.Query("SELECT sha256, user FROM uploads ORDER BY time_us", {}, [&](SqlRow& row) {
    const std::string sha256 = row.Text();
    users.emplace(sha256, row.Text());
  }));
  return users;
}

absl::Status DropReference(Sqlite& sqlite, FileReference::Kind kind, const std::string& row_key,
                           const std::string& reason) {
  if (kind == FileReference::kLog) return SaveLogDigest(sqlite, row_key, kRemovedLogDigest);
  if (kind == FileReference::kKeptWheel) return sqlite.Run("UPDATE jobs SET kept_wheel = x'' WHERE id = ?", {row_key});
  return UpdateWheel(sqlite, row_key, [&](v1::Wheel& wheel) {
    if (kind == FileReference::kProvenance) {
      wheel.clear_provenance_sha256();
    } else {
      wheel.set_state(v1::Wheel::REMOVED);
      wheel.set_reason(reason);
    }
    return absl::OkStatus();
  });
}

}  // namespace wheelfarm
