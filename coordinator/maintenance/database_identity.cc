#include "coordinator/maintenance/database_identity.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "common/base/status.h"
#include "coordinator/db/labels.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/maintenance/inventory.h"

namespace wheelfarm {
namespace {

constexpr const char* kIdentityName = "identity";

// Returns a value that differs for a copy of the file: its time of birth, or its inode if the file system has no such
// time.
std::string FileStamp(const fs::path& path) {
  struct statx file {};
  statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME | STATX_INO, &file);
  return (file.stx_mask & STATX_BTIME) != 0 ? absl::StrCat(file.stx_btime.tv_sec, ".", file.stx_btime.tv_nsec)
                                            : absl::StrCat(file.stx_ino);
}

// The identity file is replaced for each new wheel, so its own stamp reveals an older copy that was written over it.
std::string Stamps(const fs::path& database, const fs::path& identity) {
  return absl::StrCat(FileStamp(database), "/", FileStamp(identity));
}

// The three words of the identity file. A word that the file lacks is empty.
struct IdentityFile {
  static IdentityFile Read(const fs::path& state) {
    std::vector<std::string> words =
        absl::StrSplit(ReadFile(state / kIdentityName).value_or(""), absl::ByAnyChar(" \r\n"), absl::SkipEmpty());
    words.resize(3);
    return {words[0], words[1], words[2]};
  }

  std::string farm_id;
  std::string stamps;
  std::string newest_wheel_id;
};

std::string RestoreAdvice(const fs::path& state) {
  return absl::StrCat("; put the farm's own ", kDatabaseName, " back, or move every ", kDatabaseName,
                      "* file aside and run 'wheelfarm admin restore BACKUP --state ", state.string(),
                      "'. A new farm needs a new directory");
}

// Fails if the directory has stored files but not the database that they belong to.
absl::Status CheckDatabaseOwnsFiles(const fs::path& state, const DatabaseHeader& header, const IdentityFile& identity) {
  const bool is_foreign = !identity.farm_id.empty() && identity.farm_id != header.farm_id;
  if (!header.farm_id.empty() && !is_foreign) return absl::OkStatus();
  if (ListStoreFiles(state, kBlobsName).empty() && ListStoreFiles(state, kLayersName).empty()) return absl::OkStatus();
  const char* problem = "another farm's (if it is the right one, delete the file 'identity')";
  if (header.farm_id.empty()) problem = PathExists(state / kDatabaseName) ? "empty or not a farm's" : "missing";
  return absl::DataLossError(
      absl::StrCat(state.string(), " holds a farm's files, but its database is ", problem, RestoreAdvice(state)));
}

// Records a restore if the database is a backup's, is a copy, or lacks the newest wheel.
absl::Status DetectRestore(const fs::path& state, const DatabaseHeader& header, const IdentityFile& identity,
                           Database& database) {
  ASSIGN_OR_RETURN(const bool had_identity, HasIdentityRow(database));
  ASSIGN_OR_RETURN(const bool has_newest_wheel, WheelExists(database, identity.newest_wheel_id));
  const bool is_older = !identity.newest_wheel_id.empty() && !has_newest_wheel;
  const bool is_copy =
      identity.stamps.empty() ? had_identity : identity.stamps != Stamps(state / kDatabaseName, state / kIdentityName);
  const bool is_restored = !header.farm_id.empty() && (header.is_from_backup || is_copy || is_older);
  if (had_identity && !is_restored) return absl::OkStatus();
  if (is_restored)
    spdlog::info("the database is a copy or an older one, so new wheels get labels that no earlier one had");
  return database.Write([&](Sqlite& sqlite) {
    if (!had_identity) RETURN_IF_ERROR(InsertIdentityRow(sqlite));
    return is_restored ? RecordRestore(sqlite, absl::Now()) : absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenStateDatabase(const fs::path& state) {
  const fs::path path = state / kDatabaseName;
  const DatabaseHeader header = DatabaseHeader::Read(path);
  const IdentityFile identity = IdentityFile::Read(state);
  RETURN_IF_ERROR(CheckDatabaseOwnsFiles(state, header, identity));
  absl::StatusOr<std::unique_ptr<Database>> database =
      Database::Open(path, /*check_integrity=*/!header.farm_id.empty());
  if (absl::IsDataLoss(database.status()))
    return absl::DataLossError(absl::StrCat(database.status().message(), RestoreAdvice(state)));
  RETURN_IF_ERROR(database.status());
  RETURN_IF_ERROR(DetectRestore(state, header, identity, **database));
  // A coordinator must start on a full disk, to be able to free some of it.
  if (absl::Status saved = UpdateIdentityFile(state, **database); !absl::IsResourceExhausted(saved))
    RETURN_IF_ERROR(saved);
  return database;
}

absl::Status UpdateIdentityFile(const fs::path& state, Database& database) {
  ASSIGN_OR_RETURN(const std::string farm_id, database.Read(ReadFarmId));
  ASSIGN_OR_RETURN(const std::string newest_wheel_id, database.Read(NewestWheelId));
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
