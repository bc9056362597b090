#include "common/state/state_directory.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <re2/re2.h>

namespace wheelfarm {

bool IsStateDataPath(const std::string& path) {
  static const RE2 kBlobOrLog(
      absl::StrCat("(?:", kBlobsName, "|", kLayersName, ")/[0-9a-f]{2}/[0-9a-f]{64}|", kLogsName, R"(/\w{1,64}\.log)"));
  return path == kDatabaseName || RE2::FullMatch(path, kBlobOrLog);
}

DatabaseHeader DatabaseHeader::Read(const fs::path& path) {
  // These offsets are from https://www.sqlite.org/fileformat.html#the_database_header.
  constexpr int kWriteVersionOffset = 18;
  constexpr int kUserVersionOffset = 60;
  constexpr int kApplicationIdOffset = 68;
  constexpr int kBytesNeeded = kApplicationIdOffset + 4;
  constexpr char kRollbackJournal = 1;

  const absl::StatusOr<Fd> file = OpenFile(path, O_RDONLY);
  const std::string bytes = file.ok() ? ReadAt(*file, 0, kBytesNeeded).value_or("") : "";
  if (bytes.size() < kBytesNeeded || !bytes.starts_with("SQLite format 3")) return {};
  const std::string id = absl::BytesToHexString(bytes.substr(kApplicationIdOffset));
  if (bytes.substr(kUserVersionOffset, 4) == std::string(4, '\0')) return {.application_id = id};
  return {.application_id = id, .farm_id = id, .is_from_backup = bytes[kWriteVersionOffset] == kRollbackJournal};
}

}  // namespace wheelfarm
