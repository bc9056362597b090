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

constexpr std::array<char, 24> kIndexFormat = {"wheelfarm cache 1\n"};
constexpr std::size_t kRecordsPerRead = 4096;

struct IndexHeader {
  std::array<char, 24> format = kIndexFormat;
  UseStamp protected_from = kMaxUseStamp;
};

static_assert(sizeof(CacheEntry) == 56 && std::has_unique_object_representations_v<CacheEntry>,
              "a new layout needs a new kIndexFormat");

uint32_t CrcOf(const CacheEntry& entry) {
  return crc32(0, reinterpret_cast<const Bytef*>(&entry), offsetof(CacheEntry, crc));
}

int64_t OffsetOf(SlotId slot) { return static_cast<int64_t>(sizeof(IndexHeader) + slot * sizeof(CacheEntry)); }

}  // namespace

void IndexFile::Load(absl::FunctionRef<void(const CacheEntry&)> visit) {
  Fd file(open(path_.c_str(), O_RDWR | O_CLOEXEC));
  IndexHeader header;
  if (pread(file.get(), &header, sizeof header, 0) != sizeof header || header.format != kIndexFormat) return;
  protected_from_ = header.protected_from;
  std::vector<CacheEntry> records(kRecordsPerRead);
  SlotId next = 0;
  for (ssize_t size = 0; (size = pread(file.get(), records.data(), records.size() * sizeof(CacheEntry),
                                       OffsetOf(next))) >= static_cast<ssize_t>(sizeof(CacheEntry));) {
    for (const CacheEntry& record : absl::MakeSpan(records.data(), size / sizeof(CacheEntry))) {
      visit(record.crc == CrcOf(record) ? record : CacheEntry{});
      ++next;
    }
  }
  size_bytes_ = OffsetOf(next);
  file_ = std::move(file);
}

bool IndexFile::IsIntact() const {
  struct stat on_disk {};
  struct stat opened {};
  return !has_failed_ && stat(path_.c_str(), &on_disk) == 0 && fstat(file_.get(), &opened) == 0 &&
         on_disk.st_dev == opened.st_dev && on_disk.st_ino == opened.st_ino && opened.st_size == size_bytes_;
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

absl::Status IndexFile::Write(SlotId first, absl::Span<CacheEntry> entries) {
  for (CacheEntry& entry : entries) entry.crc = CrcOf(entry);
  return WriteAt(OffsetOf(first), entries.data(), entries.size() * sizeof(CacheEntry));
}

absl::Status IndexFile::Sync() {
  if (fdatasync(file_.get()) != 0) {
    has_failed_ = true;
    return SystemError(errno, "cannot sync " + path_.string());
  }
  return SyncDirectory(path_.parent_path());
}

absl::Status IndexFile::SetProtectedFrom(UseStamp stamp) {
  return std::exchange(protected_from_, stamp) == stamp ? absl::OkStatus() : WriteHeader();
}

absl::Status IndexFile::WriteHeader() {
  const IndexHeader header{.protected_from = protected_from_};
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
