#include "common/base/files.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <fts.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include "common/base/digest.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kPieceBytes = 256 << 10;

void MakeDirectoriesWritable(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(path, error))) return;
  fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, error);
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (fs::is_directory(entry->symlink_status(ignored))) {
      fs::permissions(entry->path(), fs::perms::owner_all, fs::perm_options::add, ignored);
    }
  }
}

template <typename Iterator>
absl::StatusOr<std::vector<fs::path>> SortedPaths(const fs::path& directory) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (Iterator entry(directory, error), end; !error && entry != end; entry.increment(error))
    paths.push_back(entry->path());
  if (error) return SystemError(error.value(), "cannot list " + directory.string());
  std::sort(paths.begin(), paths.end());
  return paths;
}

fs::path DirectoryOf(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

absl::StatusOr<Fd> OpenAndLock(const fs::path& path, LockKind kind, int flags) {
  ASSIGN_OR_RETURN(Fd file, OpenFile(path, O_RDWR | O_CREAT, 0600));
  const int operation = (kind == LockKind::kShared ? LOCK_SH : LOCK_EX) | flags;
  if (TEMP_FAILURE_RETRY(flock(file.get(), operation)) == 0) return file;
  if (errno == EWOULDBLOCK) return absl::AlreadyExistsError(path.string() + " is locked");
  return SystemError(errno, "cannot lock " + path.string());
}

}  // namespace

void Fd::Close() {
  if (valid()) close(Release());
}

absl::StatusOr<Fd> OpenFile(const fs::path& path, int flags, mode_t mode) {
  Fd file(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!file.valid()) return SystemError(errno, "cannot open " + path.string());
  return file;
}

absl::StatusOr<int64_t> FileSize(const Fd& file) {
  struct stat info {};
  if (fstat(file.get(), &info) != 0) return SystemError(errno, "cannot size a file");
  return info.st_size;
}

absl::Status WriteAll(const Fd& file, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file.get(), bytes.data(), bytes.size()));
    if (count < 0) return SystemError(errno, "cannot write");
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadAt(const Fd& file, int64_t offset, int64_t max_bytes) {
  ASSIGN_OR_RETURN(const int64_t size, FileSize(file));
  std::string bytes(std::clamp<int64_t>(size - offset, 0, max_bytes), '\0');
  const ssize_t count = TEMP_FAILURE_RETRY(pread(file.get(), bytes.data(), bytes.size(), offset));
  if (count < 0) return SystemError(errno, "cannot read");
  bytes.resize(count);
  return bytes;
}

absl::Status ReadInChunks(const Fd& file, ByteSink sink) {
  std::string piece(kPieceBytes, '\0');
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), piece.data(), piece.size()));
    if (count < 0) return SystemError(errno, "cannot read");
    if (count == 0) return absl::OkStatus();
    RETURN_IF_ERROR(sink(absl::string_view(piece.data(), count)));
  }
}

absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t max_bytes) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  std::string bytes;
  const absl::Status status = ReadInChunks(file, [&](absl::string_view piece) {
    absl::StrAppend(&bytes, piece);
    if (std::ssize(bytes) <= max_bytes) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("larger than ", max_bytes, " bytes; is it the right file?"));
  });
  RETURN_IF_ERROR(WithContext(status, path.string()));
  return bytes;
}

absl::Status ReadAndHash(const Fd& file, Sha256& hash, ByteSink sink) {
  return ReadInChunks(file, [&](absl::string_view piece) {
    hash.Add(piece);
    return sink(piece);
  });
}

absl::StatusOr<std::string> DigestOfFile(const fs::path& path) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY | O_NOFOLLOW));
  Sha256 hash;
  RETURN_IF_ERROR(ReadAndHash(file, hash, [](absl::string_view) { return absl::OkStatus(); }));
  return hash.FinishHex();
}

absl::Status WriteFile(const fs::path& path, absl::string_view bytes, mode_t mode) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC, mode));
  return WithContext(WriteAll(file, bytes), path.string());
}

absl::Status WriteFileAtomically(const fs::path& path, absl::string_view bytes, mode_t mode) {
  ASSIGN_OR_RETURN(TempFile file, TempFile::Create(DirectoryOf(path), mode));
  RETURN_IF_ERROR(WithContext(WriteAll(file.fd(), bytes), path.string()));
  return file.CommitAs(path, /*durable=*/true);
}

absl::Status SyncDirectory(const fs::path& path) {
  ASSIGN_OR_RETURN(const Fd directory, OpenFile(path, O_RDONLY | O_DIRECTORY));
  if (fsync(directory.get()) != 0) return SystemError(errno, "cannot sync " + path.string());
  return absl::OkStatus();
}

absl::Status MakeDirectories(const fs::path& path, mode_t mode) {
  const fs::path directory = path.has_filename() ? path : path.parent_path();
  std::error_code error;
  if (fs::is_directory(directory, error)) return absl::OkStatus();
  fs::create_directories(DirectoryOf(directory), error);
  if (mkdir(directory.c_str(), mode) == 0) return absl::OkStatus();
  const int cause = errno;
  if (fs::is_directory(directory, error)) return absl::OkStatus();  // Another thread or process made it.
  return SystemError(cause, "cannot make the directory " + path.string());
}

absl::Status RemoveTree(const fs::path& path) {
  MakeDirectoriesWritable(path);
  std::error_code error;
  fs::remove_all(path, error);
  return error ? SystemError(error.value(), "cannot remove " + path.string()) : absl::OkStatus();
}

absl::Status Rename(const fs::path& from, const fs::path& to) {
  return rename(from.c_str(), to.c_str()) == 0 ? absl::OkStatus() : SystemError(errno, "cannot make " + to.string());
}

int64_t DiskUsage(const fs::path& path) {
  constexpr int64_t kBlockBytes = 512;
  std::string root = path;
  const std::array<char*, 2> roots = {root.data(), nullptr};
  const std::unique_ptr<FTS, int (*)(FTS*)> walk(fts_open(roots.data(), FTS_PHYSICAL | FTS_NOCHDIR, nullptr),
                                                 fts_close);
  std::set<ino_t> linked;
  int64_t bytes = 0;
  while (const FTSENT* entry = walk == nullptr ? nullptr : fts_read(walk.get())) {
    if (entry->fts_info != FTS_D && entry->fts_info != FTS_F && entry->fts_info != FTS_SL) continue;
    const struct stat& file = *entry->fts_statp;
    if (entry->fts_info != FTS_F || file.st_nlink == 1 || linked.insert(file.st_ino).second)
      bytes += file.st_blocks * kBlockBytes;
  }
  return bytes;
}

std::vector<fs::path> ListOrEmpty(const fs::path& directory) {
  return ListDirectory(directory).value_or(std::vector<fs::path>());
}

absl::StatusOr<std::vector<fs::path>> ListDirectory(const fs::path& directory) {
  return SortedPaths<fs::directory_iterator>(directory);
}

absl::StatusOr<std::vector<fs::path>> ListTree(const fs::path& directory) {
  return SortedPaths<fs::recursive_directory_iterator>(directory);
}

bool PathExists(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

bool IsWithin(const fs::path& path, const fs::path& directory) {
  const fs::path relative = path.lexically_normal().lexically_relative(directory.lexically_normal());
  return !relative.empty() && *relative.begin() != "..";
}

absl::StatusOr<ScratchDirectory> ScratchDirectory::Create(const fs::path& parent) {
  const fs::path path = parent / ("wheelfarm-" + RandomHex(8));
  RETURN_IF_ERROR(MakeDirectories(path, 0700));
  return ScratchDirectory(path);
}

ScratchDirectory::~ScratchDirectory() {
  if (!path_.empty()) RemoveTree(path_).IgnoreError();
}

bool IsOnNetworkFileSystem(const fs::path& directory) {
  // The magic numbers of NFS, Lustre, GPFS, BeeGFS, Ceph, PanFS, Weka, AFS, CIFS, SMB2, 9P and FUSE.
  static constexpr std::array<uint32_t, 12> kTypes = {0x6969,     0x0bd00bd0, 0x47504653, 0x19830326,
                                                      0x00c36400, 0xaad7aaea, 0x18031977, 0x5346414f,
                                                      0xff534d42, 0xfe534d42, 0x01021997, 0x65735546};
  struct statfs system {};
  return statfs(directory.c_str(), &system) == 0 &&
         std::ranges::count(kTypes, static_cast<uint32_t>(system.f_type)) > 0;
}

fs::path SystemTempDirectory() {
  std::error_code error;
  const fs::path path = fs::temp_directory_path(error);
  return error ? "/tmp" : path;
}

absl::StatusOr<TempFile> TempFile::Create(const fs::path& directory, mode_t mode) {
  fs::path path = directory / (".partial-" + RandomHex(8));
  Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file.valid()) return SystemError(errno, "cannot write in " + directory.string());
  return TempFile(std::move(file), std::move(path));
}

TempFile::~TempFile() {
  if (!path_.empty()) unlink(path_.c_str());
}

absl::Status TempFile::CommitAs(const fs::path& destination, bool durable) {
  if ((durable && fsync(fd_.get()) != 0) || rename(path_.c_str(), destination.c_str()) != 0) {
    return SystemError(errno, "cannot write " + destination.string());
  }
  path_.clear();
  return durable ? SyncDirectory(DirectoryOf(destination)) : absl::OkStatus();
}

Fd TempFile::Detach() && {
  unlink(std::exchange(path_, {}).c_str());
  return std::move(fd_);
}

absl::StatusOr<Fd> LockFile(const fs::path& path, LockKind kind) { return OpenAndLock(path, kind, 0); }

absl::StatusOr<Fd> TryLockFile(const fs::path& path, LockKind kind) { return OpenAndLock(path, kind, LOCK_NB); }

absl::StatusOr<MappedFile> MappedFile::Open(const fs::path& path) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY | O_NONBLOCK));  // A pipe would wait for its writer.
  struct stat info {};
  if (fstat(file.get(), &info) != 0) return SystemError(errno, "cannot size " + path.string());
  if (!S_ISREG(info.st_mode))
    return absl::InvalidArgumentError(S_ISDIR(info.st_mode) ? "it is a directory" : "it is no plain file");
  if (info.st_size == 0) return MappedFile({});
  void* start = mmap(nullptr, info.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the system's own constant.
  if (start == MAP_FAILED) return SystemError(errno, "cannot map " + path.string());
  return MappedFile({static_cast<const char*>(start), static_cast<std::size_t>(info.st_size)});
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace wheelfarm
