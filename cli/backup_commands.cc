// Copying a farm's state into a directory, and out of one.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <re2/re2.h>
#include <unistd.h>

#include <iostream>
#include <optional>
#include <set>

#include "cli/commands.h"
#include "cli/render.h"
#include "common/base/digest.h"
#include "common/base/file_lock.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/program/daemon.h"
#include "wheelfarm/v1/command.pb.h"

namespace wheelfarm {
namespace {

// A line for each file of the last whole backup, as sha256sum writes them. It also marks a directory as a backup.
constexpr const char* kManifest = "SHA256SUMS";
// The id of its last wheel. A farm that does not know that wheel would make the backup drop files that only it has.
constexpr const char* kNewestWheel = "NEWEST_WHEEL";
constexpr const char* kDatabase = "farm.db";

// The SHA-256 of each, by its path within the directory.
using Files = std::map<std::string, std::string>;

bool IsStatePath(const std::string& path) {
  static const RE2 kPath(R"(farm\.db|(blobs|layers)/[0-9a-f]{2}/[0-9a-f]{64}|logs/\w{1,64}\.log)");
  return RE2::FullMatch(path, kPath);
}

// Empty for the files that change.
std::string DigestInName(const std::string& path) {
  const std::string name = fs::path(path).filename();
  return IsSha256Hex(name) ? name : "";
}

// SQLite's application id, which the coordinator sets at random. Empty if the file is no database.
std::string FarmId(const fs::path& database) {
  const absl::StatusOr<Fd> file = OpenFile(database, O_RDONLY);
  const std::string header = file.ok() ? ReadAt(*file, 0, 72).value_or("") : "";
  return header.size() == 72 && header.starts_with("SQLite format 3") ? header.substr(68) : "";
}

absl::StatusOr<std::vector<std::string>> PathsIn(const fs::path& directory) {
  ASSIGN_OR_RETURN(const std::vector<fs::path> all, ListTree(directory));
  std::vector<std::string> paths;
  for (const fs::path& whole : all) {
    if (std::string path = whole.lexically_relative(directory); IsStatePath(path)) paths.push_back(std::move(path));
  }
  return paths;
}

// One file on its way into a directory. It appears whole, or not at all.
class Copy {
 public:
  static absl::StatusOr<Copy> Start(const fs::path& directory, const std::string& path) {
    RETURN_IF_ERROR(MakeDirectories((directory / path).parent_path()));
    ASSIGN_OR_RETURN(TempFile file, TempFile::Create(directory));
    return Copy(directory / path, std::move(file));
  }

  absl::Status Add(absl::string_view bytes) {
    hash_.Add(bytes);
    return WithContext(WriteAll(file_.fd(), bytes), destination_.string());
  }

  int64_t size_bytes() const { return hash_.size_bytes(); }

  // Returns its SHA-256; or nothing, and keeps nothing, if one is expected and it has another.
  absl::StatusOr<std::optional<std::string>> Finish(const std::string& expected) {
    const std::string sha256 = hash_.FinishHex();
    if (!expected.empty() && sha256 != expected) return std::nullopt;
    RETURN_IF_ERROR(file_.CommitAs(destination_, /*durable=*/true));
    return sha256;
  }

 private:
  Copy(fs::path destination, TempFile file) : destination_(std::move(destination)), file_(std::move(file)) {}

  fs::path destination_;
  TempFile file_;
  Sha256 hash_;
};

// Until its last moment it only adds to the earlier backup, which so stays good if this one breaks off.
class BackupWriter {
 public:
  explicit BackupWriter(fs::path directory) : directory_(std::move(directory)) {
    summary_.set_directory(PrintableLine(directory_.string()));
  }

  absl::StatusOr<v1::BackupSummary> Run(FarmClient& client) {
    v1::BackupRequest request;
    request.set_newest_wheel_id(PrintableLine(LowerAndTrim(ReadFile(directory_ / kNewestWheel).value_or(""))));
    ASSIGN_OR_RETURN(const std::vector<std::string> earlier, PathsIn(directory_));
    constexpr int kMaxPathsInACall = 200'000;  // Any more are sent again.
    for (const std::string& path : earlier) {
      if (request.paths_size() == kMaxPathsInACall) break;
      if (!DigestInName(path).empty() && DigestOfFile(directory_ / path).value_or("") == DigestInName(path))
        request.add_paths(path);
    }
    RETURN_IF_ERROR(client.Backup(request, [&](const v1::BackupPiece& piece) { return Take(piece); }));
    if (path_ != kDatabase) return absl::DataLossError("the backup ended before its database; try again");
    RETURN_IF_ERROR(FinishFile());
    if (const std::string id = FarmId(directory_ / kDatabase);
        !id.empty() && id != FarmId(directory_ / (path_ + kNext))) {
      const std::set<std::string> own(earlier.begin(), earlier.end());
      for (const auto& [path, sha256] : files_) {
        if (DigestInName(path).empty() || !own.contains(path)) unlink((directory_ / Arriving(path)).c_str());
      }
      return absl::FailedPreconditionError(
          directory_.string() +
          " is the backup of another farm, and stays as it was; check WHEELFARM_COORDINATOR, or name a new directory");
    }
    std::string manifest;
    for (const auto& [path, sha256] : files_) absl::StrAppend(&manifest, sha256, "  ", path, "\n");
    RETURN_IF_ERROR(WriteFileAtomically(directory_ / kNewestWheel, newest_wheel_id_ + "\n"));
    RETURN_IF_ERROR(WriteFileAtomically(directory_ / kManifest, manifest));
    for (const auto& [path, sha256] : files_) {
      if (DigestInName(path).empty()) RETURN_IF_ERROR(Rename(directory_ / (path + kNext), directory_ / path));
    }
    for (const std::string& path : earlier) {
      if (!files_.contains(path)) unlink((directory_ / path).c_str());
    }
    summary_.set_files(std::ssize(files_));
    return summary_;
  }

  // The files that change wait under this suffix until the manifest names them.
  static constexpr const char* kNext = ".next";

 private:
  static std::string Arriving(const std::string& path) { return DigestInName(path).empty() ? path + kNext : path; }

  absl::Status Take(const v1::BackupPiece& piece) {
    if (piece.path().empty()) return copy_ ? copy_->Add(piece.data()) : absl::DataLossError("the backup is malformed");
    RETURN_IF_ERROR(FinishFile());
    path_ = piece.path();
    newest_wheel_id_ = piece.newest_wheel_id();
    if (!IsStatePath(path_))
      return absl::DataLossError("the coordinator sent the unknown file " + Quoted(path_) + "; upgrade this command");
    if (piece.unchanged()) files_[path_] = DigestInName(path_);
    if (piece.missing()) summary_.add_lost(path_);
    if (piece.unchanged() || piece.missing()) return absl::OkStatus();
    ASSIGN_OR_RETURN(Copy copy, Copy::Start(directory_, Arriving(path_)));
    copy_.emplace(std::move(copy));
    return absl::OkStatus();
  }

  absl::Status FinishFile() {
    if (!copy_) return absl::OkStatus();
    summary_.set_copied_bytes(summary_.copied_bytes() + copy_->size_bytes());
    ASSIGN_OR_RETURN(const std::optional<std::string> sha256, copy_->Finish(DigestInName(path_)));
    copy_.reset();
    (sha256 ? files_[path_] : *summary_.add_lost()) = sha256.value_or(path_);
    return absl::OkStatus();
  }

  const fs::path directory_;
  std::string path_;
  std::string newest_wheel_id_;
  std::optional<Copy> copy_;
  Files files_;
  v1::BackupSummary summary_;
};

absl::StatusOr<Files> ReadManifest(const fs::path& directory) {
  Files files;
  const std::string text = ReadFile(directory / kManifest, 1 << 30).value_or("");
  for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipEmpty())) {
    const std::pair<std::string, std::string> row = absl::StrSplit(line, "  ");
    if (!IsSha256Hex(row.first) || !IsStatePath(row.second))
      return absl::InvalidArgumentError((directory / kManifest).string() + " is damaged; use another backup");
    files[row.second] = row.first;
  }
  if (files.contains(kDatabase)) return files;
  return absl::InvalidArgumentError(directory.string() +
                                    " holds no finished backup; name a directory that 'wheelfarm admin backup' wrote");
}

// Returns whether the backup has it whole.
absl::StatusOr<bool> RestoreFile(const fs::path& backup, const fs::path& state, const std::string& path,
                                 const std::string& sha256, const CancellationToken& stop, v1::BackupSummary& summary) {
  for (const char* suffix : {"", BackupWriter::kNext}) {
    const absl::StatusOr<Fd> file = OpenFile(backup / (path + suffix), O_RDONLY);
    if (absl::IsNotFound(file.status())) continue;
    RETURN_IF_ERROR(file.status());
    ASSIGN_OR_RETURN(Copy copy, Copy::Start(state, path));
    RETURN_IF_ERROR(ReadInChunks(*file, [&](absl::string_view piece) {
      return stop.cancelled() ? absl::CancelledError("interrupted") : copy.Add(piece);
    }));
    const int64_t size = copy.size_bytes();
    ASSIGN_OR_RETURN(const std::optional<std::string> whole, copy.Finish(sha256));
    if (!whole) continue;
    summary.set_files(summary.files() + 1);
    summary.set_copied_bytes(summary.copied_bytes() + size);
    return true;
  }
  return false;
}

absl::Status Report(const Options& options, const v1::BackupSummary& summary, absl::string_view advice) {
  std::cout << (options.json ? Json(summary)
                             : absl::StrCat(summary.directory(), ": ", summary.files(), " files, ",
                                            FormatMegabytes(summary.copied_bytes()), " copied\n"));
  if (summary.lost().empty()) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat(summary.lost_size(), " more were missing or damaged, such as ", summary.lost(0), "; ", advice));
}

}  // namespace

absl::Status RunBackup(const Options& options, const FarmAccess& farm) {
  const fs::path directory = options.subject;
  if (!ListOrEmpty(directory).empty() && (!PathExists(directory / kManifest) || PathExists(directory / kStateLockName)))
    return absl::InvalidArgumentError(directory.string() + " holds something else than a backup; name a new directory");
  absl::Status made = MakeDirectories(directory, 0700);
  if (made.ok() && !PathExists(directory / kManifest)) made = WriteFile(directory / kManifest, "");
  if (!made.ok())
    return absl::InvalidArgumentError(absl::StrCat(made.message(), "; name a directory that can be written"));
  const absl::StatusOr<Fd> alone = TryLock(directory / "backup.lock", LockKind::kExclusive);
  if (absl::IsAlreadyExists(alone.status()))
    return absl::FailedPreconditionError("another backup is writing to that directory; try again when it has ended");
  ASSIGN_OR_RETURN(const v1::BackupSummary summary, BackupWriter(directory).Run(farm.client()));
  return Report(options, summary, "'wheelfarm admin fsck' says what they are");
}

absl::Status RunRestore(const Options& options, const UserSettings& /*settings*/, const CancellationToken& stop) {
  const fs::path backup = options.subject;
  const fs::path state = options.second_subject;
  ASSIGN_OR_RETURN(Files files, ReadManifest(backup));
  ASSIGN_OR_RETURN(const StateLock state_lock, LockStateDirectory(state));
  // A state that has a database keeps it, and gets back only the files that it has lost.
  const bool is_mending = PathExists(state / kDatabase);
  if (is_mending ? FarmId(state / kDatabase) != FarmId(backup / kDatabase) : PathExists(state / "farm.db-wal"))
    return absl::InvalidArgumentError(state.string() +
                                      " has a database that is another farm's, or is damaged; name a new directory");
  const std::string database = files.extract(kDatabase).mapped();
  v1::BackupSummary summary;
  summary.set_directory(PrintableLine(state.string()));
  for (const auto& [path, sha256] : files) {
    if (is_mending && (DigestInName(path).empty() || DigestOfFile(state / path).value_or("") == sha256)) continue;
    ASSIGN_OR_RETURN(const bool whole, RestoreFile(backup, state, path, sha256, stop, summary));
    if (!whole) summary.add_lost(path);
  }
  ASSIGN_OR_RETURN(const bool whole,
                   is_mending ? true : RestoreFile(backup, state, kDatabase, database, stop, summary));
  if (!whole) return absl::DataLossError("the backup's database is missing or damaged; use another backup");
  std::cerr << (is_mending ? "that state has a database, which stays; it got back the files that it had lost\n"
                           : "start the coordinator with that --state. It makes new .token files, unless you put the "
                             "old ones there; "
                             "other tokens are as they were at the backup\n");
  return Report(options, summary, "start the coordinator, and run 'wheelfarm admin fsck --repair'");
}

}  // namespace wheelfarm
