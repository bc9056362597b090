#include "coordinator/maintenance/database_identity.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "common/base/status.h"
#include "coordinator/db/labels.h"
#include "coordinator/maintenance/inventory.h"

namespace wheelfarm {
namespace {

constexpr const char* kIdentityName = "identity";

// This reads SQLite's header itself, since SQLite would discard the log of an empty file. Closing the file would drop
// SQLite's locks, so the database must not be open.
struct Header {
  static Header Of(const fs::path& path) {
    const absl::StatusOr<Fd> file = OpenFile(path, O_RDONLY);
    const std::string bytes = file.ok() ? ReadAt(*file, 0, 72).value_or("") : "";
    if (bytes.size() < 72 || !bytes.starts_with("SQLite format 3") || bytes.substr(60, 4) == std::string(4, '\0'))
      return {};
    return {absl::BytesToHexString(bytes.substr(68)), bytes[18] == 1};
  }

  // Empty unless it is a farm's.
  std::string farm_id;
  // Only a backup's database is without a write-ahead log.
  bool is_from_backup = false;
};

// A copy has a later time of birth; or, on a file system that keeps none, another inode.
std::string FileStamp(const fs::path& path) {
  struct statx file {};
  statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME | STATX_INO, &file);
  return (file.stx_mask & STATX_BTIME) != 0 ? absl::StrCat(file.stx_btime.tv_sec, ".", file.stx_btime.tv_nsec)
                                            : absl::StrCat(file.stx_ino);
}

// The identity file is made anew for each wheel, so its own stamp shows an older copy that was written over it.
std::string Stamps(const fs::path& database, const fs::path& identity) {
  return absl::StrCat(FileStamp(database), "/", FileStamp(identity));
}

absl::Status CheckIntegrity(const fs::path& path) {
  const bool has_log = PathExists(path.string() + "-wal");
  ASSIGN_OR_RETURN(Sqlite sqlite, Sqlite::Open(path));
  if (has_log) sqlite.LeaveFilesAsTheyAre();
  std::string finding;
  RETURN_IF_ERROR(sqlite.Query("PRAGMA quick_check(1)", {}, [&](SqlRow& row) { finding = row.Text(); }));
  return finding == "ok" ? absl::OkStatus() : absl::DataLossError(path.string() + " is damaged");
}

std::string Advice(const fs::path& state) {
  return absl::StrCat("; put the farm's own ", kDatabaseName, " back, or move every ", kDatabaseName,
                      "* file aside and run 'wheelfarm admin restore BACKUP --state ", state.string(),
                      "'. A new farm needs a new directory");
}

// `identity` has the words of that file: none if it is missing.
absl::Status NoteAnyRestore(const fs::path& path, const Header& header, const std::vector<std::string>& identity,
                            Database& database) {
  bool had_identity = false;
  bool knows_newest = identity.size() < 3;
  RETURN_IF_ERROR(database.Query("SELECT 1 FROM identity", {}, [&](SqlRow&) { had_identity = true; }));
  RETURN_IF_ERROR(database.Query("SELECT 1 FROM wheels WHERE id = ?", {knows_newest ? "" : identity[2]},
                                 [&](SqlRow&) { knows_newest = true; }));
  const bool is_copy =
      identity.size() < 2 ? had_identity : identity[1] != Stamps(path, path.parent_path() / kIdentityName);
  const bool is_restored = !header.farm_id.empty() && (header.is_from_backup || is_copy || !knows_newest);
  if (had_identity && !is_restored) return absl::OkStatus();
  if (is_restored)
    spdlog::info("the database is a copy or an older one, so new wheels get labels that no earlier one had");
  return database.Write([&](Sqlite& sqlite) {
    if (!had_identity) RETURN_IF_ERROR(sqlite.RunScript("INSERT INTO identity (restore_tag) VALUES ('')"));
    return is_restored ? StartLabelsAfterRestore(sqlite, absl::Now()) : absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenDatabaseOf(const fs::path& state) {
  const fs::path path = state / kDatabaseName;
  const Header header = Header::Of(path);
  const std::vector<std::string> identity =
      absl::StrSplit(ReadFile(state / kIdentityName).value_or(""), absl::ByAnyChar(" \r\n"), absl::SkipEmpty());
  const bool is_foreign = !identity.empty() && identity.front() != header.farm_id;
  if ((header.farm_id.empty() || is_foreign) &&
      !(FilesUnder(state, kBlobsName).empty() && FilesUnder(state, kLayersName).empty())) {
    return absl::DataLossError(absl::StrCat(state.string(), " holds a farm's files, but its database is ",
                                            !header.farm_id.empty()
                                                ? "another farm's (if it is the right one, delete the file 'identity')"
                                            : PathExists(path) ? "empty or not a farm's"
                                                               : "missing",
                                            Advice(state)));
  }
  const absl::Status sound = header.farm_id.empty() ? absl::OkStatus() : CheckIntegrity(path);
  absl::StatusOr<std::unique_ptr<Database>> database = absl::IsDataLoss(sound) ? sound : Database::Open(path);
  if (absl::IsDataLoss(database.status()))
    return absl::DataLossError(absl::StrCat(database.status().message(), Advice(state)));
  RETURN_IF_ERROR(database.status());
  RETURN_IF_ERROR(NoteAnyRestore(path, header, identity, **database));
  // A coordinator must start on a full disk, to be able to free some of it.
  if (absl::Status saved = SaveIdentity(state, **database); !absl::IsResourceExhausted(saved)) RETURN_IF_ERROR(saved);
  return database;
}

absl::Status SaveIdentity(const fs::path& state, Database& database) {
  std::string farm_id;
  std::string newest_wheel_id;
  RETURN_IF_ERROR(
      database.Query("SELECT printf('%08x', application_id), (SELECT id FROM wheels ORDER BY number DESC LIMIT 1) FROM "
                     "pragma_application_id",
                     {}, [&](SqlRow& row) {
                       farm_id = row.Text();
                       newest_wheel_id = row.Text();
                     }));
  const auto text_for = [&](const fs::path& file) {
    return absl::StrCat(farm_id, " ", Stamps(state / kDatabaseName, file), " ", newest_wheel_id, "\n");
  };
  const fs::path path = state / kIdentityName;
  if (ReadFile(path).value_or("") == text_for(path)) return absl::OkStatus();
  ASSIGN_OR_RETURN(TempFile file, TempFile::Create(state));
  RETURN_IF_ERROR(WriteAll(file.fd(), text_for(file.path())));
  return file.CommitAs(path, /*durable=*/true);
}

}  // namespace wheelfarm
