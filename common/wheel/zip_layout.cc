#include "common/wheel/zip_layout.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <vector>

#include "common/base/little_endian.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr uint32_t kLocalMagic = 0x04034b50;
constexpr uint32_t kEntryMagic = 0x02014b50;
constexpr uint32_t kEndMagic = 0x06054b50;
constexpr uint32_t kLocatorMagic = 0x07064b50;
constexpr uint32_t kLargeEndMagic = 0x06064b50;
constexpr uint64_t kLocalBytes = 30;
constexpr uint64_t kEntryBytes = 46;
constexpr uint64_t kEndBytes = 22;
constexpr uint64_t kLocatorBytes = 20;
// In a 32-bit field, this value means that the number is in the ZIP64 extra field.
constexpr uint64_t kInZip64 = 0xffffffff;

// Real wheels unpack to three to six times their size.
constexpr uint64_t kMaxExpansion = 50;
constexpr uint64_t kAlwaysAllowedBytes = 256 << 20;
constexpr uint64_t kMaxDirectoryBytes = 64 << 20;

struct Directory {
  uint64_t members = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
};

struct Entry {
  absl::string_view name;
  uint64_t unpacked_size = 0;
  uint64_t packed_size = 0;
  uint64_t offset = 0;
  uint64_t mode = 0;
};

absl::Status MemberError(absl::string_view name, absl::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat("its member '", PrintableLine(name, 200), "' ", problem));
}

absl::StatusOr<Directory> FindDirectory(absl::string_view zip) {
  uint64_t comment = 0;
  for (;; ++comment) {
    if (comment > 0xffff || zip.size() < kEndBytes + comment) {
      return absl::InvalidArgumentError(NumberAt<uint32_t>(zip, 0) == kLocalMagic
                                            ? "it does not end as a zip file does; it was cut short, or added to"
                                            : "it is no zip file");
    }
    const uint64_t position = zip.size() - kEndBytes - comment;
    if (NumberAt<uint32_t>(zip, position) == kEndMagic && NumberAt<uint16_t>(zip, position + 20) == comment) break;
  }
  uint64_t end = zip.size() - kEndBytes - comment;
  // Programs differ in which of two ends they take.
  if (absl::StrContains(zip.substr(end + kEndBytes), "PK\5\6")) return absl::InvalidArgumentError("it has two ends");
  Directory directory{NumberAt<uint16_t>(zip, end + 10), NumberAt<uint32_t>(zip, end + 12),
                      NumberAt<uint32_t>(zip, end + 16)};
  if (end >= kLocatorBytes && NumberAt<uint32_t>(zip, end - kLocatorBytes) == kLocatorMagic) {
    end = NumberAt<uint64_t>(zip, end - kLocatorBytes + 8);
    if (NumberAt<uint32_t>(zip, end) != kLargeEndMagic) return absl::InvalidArgumentError("its ZIP64 end is damaged");
    directory = {NumberAt<uint64_t>(zip, end + 32), NumberAt<uint64_t>(zip, end + 40),
                 NumberAt<uint64_t>(zip, end + 48)};
  }
  if (directory.size > end || directory.offset != end - directory.size)
    return absl::InvalidArgumentError("its directory is not where it says; a part is missing, or was added");
  if (directory.members > kMaxMembers || directory.size > kMaxDirectoryBytes)
    return absl::InvalidArgumentError(absl::StrCat("it is over the limit of ", kMaxMembers, " files or their names"));
  return directory;
}

void ReadLargeNumbers(absl::string_view extra, Entry& entry) {
  for (uint64_t position = 0; InBounds(extra, position, 4); position += 4 + NumberAt<uint16_t>(extra, position + 2)) {
    if (NumberAt<uint16_t>(extra, position) != 1) continue;
    uint64_t next = position + 4;
    for (uint64_t* number : {&entry.unpacked_size, &entry.packed_size, &entry.offset}) {
      if (*number == kInZip64) *number = NumberAt<uint64_t>(extra, std::exchange(next, next + 8));
    }
    return;
  }
}

absl::StatusOr<std::vector<Entry>> ReadEntries(absl::string_view rest, uint64_t members) {
  std::vector<Entry> entries;
  while (entries.size() < members && NumberAt<uint32_t>(rest, 0) == kEntryMagic) {
    const uint64_t name_size = NumberAt<uint16_t>(rest, 28);
    const uint64_t extra_size = NumberAt<uint16_t>(rest, 30);
    const uint64_t size = kEntryBytes + name_size + extra_size + NumberAt<uint16_t>(rest, 32);
    if (size > rest.size()) break;
    Entry& entry = entries.emplace_back(Entry{rest.substr(kEntryBytes, name_size), NumberAt<uint32_t>(rest, 24),
                                              NumberAt<uint32_t>(rest, 20), NumberAt<uint32_t>(rest, 42),
                                              NumberAt<uint16_t>(rest, 40)});
    ReadLargeNumbers(rest.substr(kEntryBytes + name_size, extra_size), entry);
    rest.remove_prefix(size);
  }
  if (entries.size() != members || !rest.empty()) return absl::InvalidArgumentError("its directory is damaged");
  return entries;
}

absl::Status CheckNameAndKind(const Entry& entry) {
  for (const absl::string_view part : absl::StrSplit(absl::StripSuffix(entry.name, "/"), '/')) {
    const auto is_odd = [](unsigned char letter) { return letter < ' ' || letter == '\\'; };
    if (part.empty() || part == "." || part == ".." || std::any_of(part.begin(), part.end(), is_odd))
      return MemberError(entry.name, "has a path that is not plainly inside the wheel");
  }
  if (S_ISLNK(entry.mode)) return MemberError(entry.name, "is a symbolic link, which pip would install as a text file");
  if ((entry.mode & S_IFMT) != 0 && !S_ISREG(entry.mode) && !S_ISDIR(entry.mode))
    return MemberError(entry.name, "is neither a file nor a directory");
  return absl::OkStatus();
}

absl::Status CheckNoOverlap(absl::string_view data, std::vector<Entry> entries) {
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.offset < b.offset; });
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.offset < end) return MemberError(entry.name, "overlaps another");
    if (!InBounds(data, entry.offset, kLocalBytes) || NumberAt<uint32_t>(data, entry.offset) != kLocalMagic)
      return MemberError(entry.name, "is not where the directory says");
    const uint64_t name_size = NumberAt<uint16_t>(data, entry.offset + 26);
    if (data.substr(entry.offset + kLocalBytes, name_size) != entry.name)
      return MemberError(entry.name, "has another name in its own header");
    const uint64_t start = entry.offset + kLocalBytes + name_size + NumberAt<uint16_t>(data, entry.offset + 28);
    if (!InBounds(data, start, entry.packed_size)) return MemberError(entry.name, "overlaps the directory");
    end = start + entry.packed_size;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckZipLayout(absl::string_view zip) {
  ASSIGN_OR_RETURN(const Directory directory, FindDirectory(zip));
  ASSIGN_OR_RETURN(std::vector<Entry> entries,
                   ReadEntries(zip.substr(directory.offset, directory.size), directory.members));
  uint64_t bytes_left = std::clamp(kMaxExpansion * zip.size(), kAlwaysAllowedBytes, kMaxUnpackedBytes);
  std::set<absl::string_view> names;
  for (const Entry& entry : entries) {
    RETURN_IF_ERROR(CheckNameAndKind(entry));
    if (!names.insert(entry.name).second) return MemberError(entry.name, "is there twice");
    if (entry.unpacked_size > bytes_left) {
      return absl::InvalidArgumentError(absl::StrCat("it would unpack to over ", kMaxExpansion, " times its size or ",
                                                     kMaxUnpackedBytes >> 30, " GiB, as a zip bomb does"));
    }
    bytes_left -= entry.unpacked_size;
  }
  return CheckNoOverlap(zip.substr(0, directory.offset), std::move(entries));
}

}  // namespace wheelfarm
