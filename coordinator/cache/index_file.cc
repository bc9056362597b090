#include "coordinator/cache/index_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <type_traits>
#include <vector>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr std::array<char, 24> kFormat = {"wheelfarm cache 1\n"};
constexpr std::size_t kRecordsPerRead = 4096;

struct Header {
  std::array<char, 24> format = kFormat;
  Stamp needed_from = kNever;
};

static_assert(sizeof(Entry) == 56 && std::has_unique_object_representations_v<Entry>,
              "a new layout needs a new kFormat");

uint32_t SealOf(const Entry& entry) { return crc32(0, reinterpret_cast<const Bytef*>(&entry), offsetof(Entry, seal)); }

int64_t OffsetOf(Slot slot) { return static_cast<int64_t>(sizeof(Header) + slot * sizeof(Entry)); }

}  // namespace

void IndexFile::Load(absl::FunctionRef<void(const Entry&)> take) {
  Fd file(open(path_.c_str(), O_RDWR | O_CLOEXEC));
  Header header;
  if (pread(file.get(), &header, sizeof header, 0) != sizeof header || header.format != kFormat) return;
  needed_from_ = header.needed_from;
  std::vector<Entry> records(kRecordsPerRead);
  Slot next = 0;
  for (ssize_t size = 0; (size = pread(file.get(), records.data(), records.size() * sizeof(Entry), OffsetOf(next))) >=
                         static_cast<ssize_t>(sizeof(Entry));) {
    for (const Entry& record : absl::MakeSpan(records.data(), size / sizeof(Entry))) {
      take(record.seal == SealOf(record) ? record : Entry{});
      ++next;
    }
  }
  size_bytes_ = OffsetOf(next);
  file_ = std::move(file);
}

bool IndexFile::IsIntact() const {
  struct stat named {};
  struct stat held {};
  return !has_failed_ && stat(path_.c_str(), &named) == 0 && fstat(file_.get(), &held) == 0 &&
         named.st_dev == held.st_dev && named.st_ino == held.st_ino && held.st_size == size_bytes_;
}

absl::Status IndexFile::Reset() {
  file_.Close();
  RETURN_IF_ERROR(RemoveTree(path_));
  RETURN_IF_ERROR(MakeDirectories(path_.parent_path()));
  ASSIGN_OR_RETURN(file_, OpenFile(path_, O_RDWR | O_CREAT | O_EXCL));
  size_bytes_ = 0;
  has_failed_ = false;
  return WriteHeader();
}

absl::Status IndexFile::Write(Slot first, absl::Span<Entry> entries) {
  for (Entry& entry : entries) entry.seal = SealOf(entry);
  return WriteAt(OffsetOf(first), entries.data(), entries.size() * sizeof(Entry));
}

absl::Status IndexFile::Sync() {
  if (fdatasync(file_.get()) != 0) {
    has_failed_ = true;
    return SystemError(errno, "cannot sync " + path_.string());
  }
  return SyncDirectory(path_.parent_path());
}

absl::Status IndexFile::SetNeededFrom(Stamp stamp) {
  return std::exchange(needed_from_, stamp) == stamp ? absl::OkStatus() : WriteHeader();
}

absl::Status IndexFile::WriteHeader() {
  const Header header{.needed_from = needed_from_};
  return WriteAt(0, &header, sizeof header);
}

absl::Status IndexFile::WriteAt(int64_t offset, const void* bytes, std::size_t size) {
  const ssize_t count = pwrite(file_.get(), bytes, size, offset);
  if (std::cmp_not_equal(count, size)) {
    has_failed_ = true;
    return SystemError(count < 0 ? errno : ENOSPC, "cannot write " + path_.string());
  }
  size_bytes_ = std::max(size_bytes_, offset + count);
  return absl::OkStatus();
}

}  // namespace wheelfarm
