#include "cli/admin/backup.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <optional>
#include <set>

#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/program/daemon.h"
#include "common/state/state_directory.h"

namespace wheelfarm {
namespace {

// The manifest, even an empty one, also marks a directory as a backup.
constexpr const char* kManifestName = "SHA256SUMS";
// A farm that does not know this wheel refuses to be backed up here, since that would drop files that it lacks.
constexpr const char* kNewestWheelName = "NEWEST_WHEEL";
// A new version of the database or of a log has this suffix until the manifest lists it.
constexpr const char* kStagingSuffix = ".next";

// Maps the relative path of each file to its SHA-256.
using Manifest = std::map<std::string, std::string>;

// Returns the SHA-256 that names a blob or a layer. Returns an empty string for the database and the logs.
std::string DigestInName(const std::string& path) {
  const std::string name = fs::path(path).filename();
  return IsSha256Hex(name) ? name : "";
}

bool IsMutable(const std::string& path) { return DigestInName(path).empty(); }

std::string StagingPath(const std::string& path) { return IsMutable(path) ? path + kStagingSuffix : path; }

std::string ApplicationId(const fs::path& database) { return DatabaseHeader::Read(database).application_id; }

absl::StatusOr<std::set<std::string>> ListDataFiles(const fs::path& directory) {
  ASSIGN_OR_RETURN(const std::vector<fs::path> entries, ListTree(directory));
  std::set<std::string> paths;
  for (const fs::path& entry : entries) {
    if (std::string path = entry.lexically_relative(directory); IsStateDataPath(path)) paths.insert(std::move(path));
  }
  return paths;
}

// Writes one file, which appears complete or not at all.
class VerifyingWriter {
 public:
  static absl::StatusOr<VerifyingWriter> Create(const fs::path& directory, const std::string& path) {
    RETURN_IF_ERROR(MakeDirectories((directory / path).parent_path()));
    ASSIGN_OR_RETURN(TempFile file, TempFile::Create(directory));
    return VerifyingWriter(directory / path, std::move(file));
  }

  absl::Status Append(absl::string_view bytes) {
    hash_.Add(bytes);
    return WithContext(WriteAll(file_.fd(), bytes), destination_.string());
  }

  int64_t size_bytes() const { return hash_.size_bytes(); }

  // Commits the file and returns its SHA-256. If that differs from a non-empty `expected`, commits and returns nothing.
  absl::StatusOr<std::optional<std::string>> Commit(const std::string& expected) {
    const std::string sha256 = hash_.FinishHex();
    if (!expected.empty() && sha256 != expected) return std::nullopt;
    RETURN_IF_ERROR(file_.CommitAs(destination_, /*durable=*/true));
    return sha256;
  }

 private:
  VerifyingWriter(fs::path destination, TempFile file) : destination_(std::move(destination)), file_(std::move(file)) {}

  fs::path destination_;
  TempFile file_;
  Sha256 hash_;
};

// One run of a backup. Until Commit it only adds files, so the earlier backup stays valid if the run breaks off.
class BackupWriter {
 public:
  explicit BackupWriter(fs::path directory) : directory_(std::move(directory)) {
    summary_.set_directory(PrintableLine(directory_.string()));
  }

  absl::StatusOr<v1::BackupSummary> Run(BackupCall call) {
    ASSIGN_OR_RETURN(earlier_paths_, ListDataFiles(directory_));
    RETURN_IF_ERROR(call(MakeRequest(), [&](const v1::BackupPiece& piece) { return Receive(piece); }));
    if (current_path_ != kDatabaseName) return absl::DataLossError("the backup ended before its database; try again");
    RETURN_IF_ERROR(FinishFile());
    const std::string earlier_id = ApplicationId(directory_ / kDatabaseName);
    if (!earlier_id.empty() && earlier_id != ApplicationId(directory_ / StagingPath(kDatabaseName))) {
      RollBack();
      return absl::FailedPreconditionError(
          directory_.string() +
          " is the backup of another farm, and stays as it was; check WHEELFARM_COORDINATOR, or name a new directory");
    }
    RETURN_IF_ERROR(Commit());
    summary_.set_files(std::ssize(manifest_));
    return summary_;
  }

 private:
  // The request lists the blobs and layers that are here and intact, so that the coordinator need not send them.
  v1::BackupRequest MakeRequest() const {
    constexpr int kMaxPaths = 200'000;  // Any further files are sent again.
    v1::BackupRequest request;
    request.set_newest_wheel_id(PrintableLine(LowerAndTrim(ReadFile(directory_ / kNewestWheelName).value_or(""))));
    for (const std::string& path : earlier_paths_) {
      if (request.paths_size() == kMaxPaths) break;
      if (!IsMutable(path) && DigestOfFile(directory_ / path).value_or("") == DigestInName(path))
        request.add_paths(path);
    }
    return request;
  }

  // A piece with a path starts a file, and the pieces without one carry that file's bytes.
  absl::Status Receive(const v1::BackupPiece& piece) {
    if (piece.path().empty())
      return writer_ ? writer_->Append(piece.data()) : absl::DataLossError("the backup is malformed");
    RETURN_IF_ERROR(FinishFile());
    current_path_ = piece.path();
    newest_wheel_id_ = piece.newest_wheel_id();
    if (!IsStateDataPath(current_path_)) {
      return absl::DataLossError("the coordinator sent the unknown file " + Quoted(current_path_) +
                                 "; upgrade this command");
    }
    if (piece.unchanged()) manifest_[current_path_] = DigestInName(current_path_);
    if (piece.missing()) summary_.add_lost(current_path_);
    if (piece.unchanged() || piece.missing()) return absl::OkStatus();
    ASSIGN_OR_RETURN(VerifyingWriter writer, VerifyingWriter::Create(directory_, StagingPath(current_path_)));
    writer_.emplace(std::move(writer));
    return absl::OkStatus();
  }

  absl::Status FinishFile() {
    if (!writer_) return absl::OkStatus();
    summary_.set_copied_bytes(summary_.copied_bytes() + writer_->size_bytes());
    ASSIGN_OR_RETURN(const std::optional<std::string> sha256, writer_->Commit(DigestInName(current_path_)));
    writer_.reset();
    if (sha256) {
      manifest_[current_path_] = *sha256;
    } else {
      summary_.add_lost(current_path_);
    }
    return absl::OkStatus();
  }

  // Removes the files that this run added.
  void RollBack() const {
    for (const auto& [path, sha256] : manifest_) {
      if (IsMutable(path) || !earlier_paths_.contains(path)) unlink((directory_ / StagingPath(path)).c_str());
    }
  }

  // The new backup replaces the earlier one at the moment when the manifest is written.
  absl::Status Commit() const {
    std::string text;
    for (const auto& [path, sha256] : manifest_) absl::StrAppend(&text, sha256, "  ", path, "\n");
    RETURN_IF_ERROR(WriteFileAtomically(directory_ / kNewestWheelName, newest_wheel_id_ + "\n"));
    RETURN_IF_ERROR(WriteFileAtomically(directory_ / kManifestName, text));
    for (const auto& [path, sha256] : manifest_) {
      if (IsMutable(path)) RETURN_IF_ERROR(Rename(directory_ / StagingPath(path), directory_ / path));
    }
    for (const std::string& path : earlier_paths_) {
      if (!manifest_.contains(path)) unlink((directory_ / path).c_str());
    }
    return absl::OkStatus();
  }

  const fs::path directory_;
  std::set<std::string> earlier_paths_;
  std::string current_path_;
  std::optional<VerifyingWriter> writer_;
  std::string newest_wheel_id_;
  Manifest manifest_;
  v1::BackupSummary summary_;
};

absl::StatusOr<Manifest> ReadManifest(const fs::path& directory) {
  Manifest manifest;
  const std::string text = ReadFile(directory / kManifestName, 1 << 30).value_or("");
  for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipEmpty())) {
    const auto [sha256, path] = std::pair<std::string, std::string>(absl::StrSplit(line, "  "));
    if (!IsSha256Hex(sha256) || !IsStateDataPath(path))
      return absl::InvalidArgumentError((directory / kManifestName).string() + " is damaged; use another backup");
    manifest[path] = sha256;
  }
  if (manifest.contains(kDatabaseName)) return manifest;
  return absl::InvalidArgumentError(directory.string() +
                                    " holds no finished backup; name a directory that 'wheelfarm admin backup' wrote");
}

// Returns false if the backup has no intact copy of the file.
absl::StatusOr<bool> RestoreFile(const fs::path& backup, const fs::path& state, const std::string& path,
                                 const std::string& sha256, const CancellationToken& stop, v1::BackupSummary& summary) {
  // A backup that was killed just after it wrote its manifest has left some files under their staging names.
  for (const char* suffix : {"", kStagingSuffix}) {
    const absl::StatusOr<Fd> file = OpenFile(backup / (path + suffix), O_RDONLY);
    if (absl::IsNotFound(file.status())) continue;
    RETURN_IF_ERROR(file.status());
    ASSIGN_OR_RETURN(VerifyingWriter writer, VerifyingWriter::Create(state, path));
    RETURN_IF_ERROR(ReadInChunks(*file, [&](absl::string_view bytes) {
      return stop.cancelled() ? absl::CancelledError("interrupted") : writer.Append(bytes);
    }));
    const int64_t size = writer.size_bytes();
    ASSIGN_OR_RETURN(const std::optional<std::string> committed, writer.Commit(sha256));
    if (!committed) continue;
    summary.set_files(summary.files() + 1);
    summary.set_copied_bytes(summary.copied_bytes() + size);
    return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<v1::BackupSummary> WriteBackup(const fs::path& directory, BackupCall call) {
  const bool is_backup = PathExists(directory / kManifestName) && !PathExists(directory / kStateLockName);
  if (!is_backup && !ListOrEmpty(directory).empty())
    return absl::InvalidArgumentError(directory.string() + " holds something else than a backup; name a new directory");
  absl::Status status = MakeDirectories(directory, 0700);
  if (status.ok() && !PathExists(directory / kManifestName)) status = WriteFile(directory / kManifestName, "");
  if (!status.ok())
    return absl::InvalidArgumentError(absl::StrCat(status.message(), "; name a directory that can be written"));
  const absl::StatusOr<Fd> lock = TryLockFile(directory / "backup.lock", LockKind::kExclusive);
  if (absl::IsAlreadyExists(lock.status()))
    return absl::FailedPreconditionError("another backup is writing to that directory; try again when it has ended");
  if (!lock.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat(lock.status().message(), "; name a directory in which a file can be written and locked"));
  }
  return BackupWriter(directory).Run(call);
}

absl::StatusOr<RestoreResult> RestoreBackup(const fs::path& backup, const fs::path& state,
                                            const CancellationToken& stop) {
  ASSIGN_OR_RETURN(Manifest manifest, ReadManifest(backup));
  ASSIGN_OR_RETURN(const StateLock state_lock, LockStateDirectory(state));
  const fs::path database = state / kDatabaseName;
  RestoreResult result{.had_database = PathExists(database)};
  // SQLite would apply a write-ahead log that another database left behind to the restored one.
  if (result.had_database ? ApplicationId(database) != ApplicationId(backup / kDatabaseName)
                          : PathExists(database.string() + "-wal")) {
    return absl::InvalidArgumentError(state.string() +
                                      " has a database that is another farm's, or is damaged; name a new directory");
  }
  const std::string database_sha256 = manifest.extract(kDatabaseName).mapped();
  result.summary.set_directory(PrintableLine(state.string()));
  for (const auto& [path, sha256] : manifest) {
    if (result.had_database && (IsMutable(path) || DigestOfFile(state / path).value_or("") == sha256)) continue;
    ASSIGN_OR_RETURN(const bool restored, RestoreFile(backup, state, path, sha256, stop, result.summary));
    if (!restored) result.summary.add_lost(path);
  }
  if (result.had_database) return result;
  ASSIGN_OR_RETURN(const bool restored,
                   RestoreFile(backup, state, kDatabaseName, database_sha256, stop, result.summary));
  if (!restored) return absl::DataLossError("the backup's database is missing or damaged; use another backup");
  return result;
}

}  // namespace wheelfarm
