// Files and directories. Errors name the path and have the codes of SystemError.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>
#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "common/base/digest.h"

namespace wheelfarm {

namespace fs = std::filesystem;

// A ByteSink receives a stream chunk by chunk. If it returns an error, the stream stops and returns that error.
using ByteSink = absl::FunctionRef<absl::Status(absl::string_view)>;

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.Release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() { Close(); }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }
  void Close();

 private:
  int fd_ = -1;
};

// Calls open(2), always with O_CLOEXEC.
absl::StatusOr<Fd> OpenFile(const fs::path& path, int flags, mode_t mode = 0644);

absl::StatusOr<int64_t> FileSize(const Fd& file);
absl::Status WriteAll(const Fd& file, absl::string_view bytes);

// Reads up to `max_bytes` from `offset`. Returns fewer only at the end of the file.
absl::StatusOr<std::string> ReadAt(const Fd& file, int64_t offset, int64_t max_bytes);

// Streams the file from its current position to its end, in constant memory.
absl::Status ReadInChunks(const Fd& file, ByteSink sink);

// Adds the rest of `file` to `hash` in constant memory, and passes each piece on to `sink`.
absl::Status ReadAndHash(const Fd& file, Sha256& hash, ByteSink sink);

// Reads a small file whole. Returns INVALID_ARGUMENT if it is larger than `max_bytes`.
absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t max_bytes = 16 << 20);

// Returns the file's SHA-256 in hex. Fails if `path` is a symbolic link.
absl::StatusOr<std::string> DigestOfFile(const fs::path& path);

// Writes a file that can be recreated: the write is neither atomic nor durable.
absl::Status WriteFile(const fs::path& path, absl::string_view bytes, mode_t mode = 0644);

// Replaces a file. Readers see either the old contents or the new, and after OK the new ones survive a power cut.
absl::Status WriteFileAtomically(const fs::path& path, absl::string_view bytes, mode_t mode = 0644);

absl::Status SyncDirectory(const fs::path& path);

// Creates a directory and its missing parents. Only the last directory gets `mode`, and only if it is new.
absl::Status MakeDirectories(const fs::path& path, mode_t mode = 0755);

// Removes a tree, including the read-only directories that Bazel leaves. Follows no link. A missing tree is OK.
absl::Status RemoveTree(const fs::path& path);

absl::Status Rename(const fs::path& from, const fs::path& to);

// Returns the bytes of disk that a tree takes. Follows no link, and counts a file with several hard links once.
int64_t DiskUsage(const fs::path& path);

// Returns a directory's entries in sorted order, or none if the directory cannot be read.
std::vector<fs::path> ListOrEmpty(const fs::path& directory);

// These return sorted entries, and fail if a directory cannot be read to its end. Use them where missing an entry would
// be wrong. ListTree is recursive, lists each directory before its entries, and follows no link.
absl::StatusOr<std::vector<fs::path>> ListDirectory(const fs::path& directory);
absl::StatusOr<std::vector<fs::path>> ListTree(const fs::path& directory);

// Follows links, and returns false on any error.
bool PathExists(const fs::path& path);

// Returns whether `path` is `directory` or lies under it. Compares only the names, and does not read the disk.
bool IsWithin(const fs::path& path, const fs::path& directory);

// Returns whether the directory is on a file system that several machines may mount, such as NFS or Lustre.
bool IsOnNetworkFileSystem(const fs::path& directory);

// A new temporary directory, which the destructor removes.
class ScratchDirectory {
 public:
  static absl::StatusOr<ScratchDirectory> Create(const fs::path& parent);
  ScratchDirectory(ScratchDirectory&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~ScratchDirectory();

  const fs::path& path() const { return path_; }

 private:
  explicit ScratchDirectory(fs::path path) : path_(std::move(path)) {}

  fs::path path_;
};

// Returns TMPDIR, or else /tmp.
fs::path SystemTempDirectory();

// A file that is being written under a temporary name. The destructor removes it unless it was committed.
class TempFile {
 public:
  static absl::StatusOr<TempFile> Create(const fs::path& directory, mode_t mode = 0644);
  TempFile(TempFile&& other) noexcept : fd_(std::move(other.fd_)), path_(std::exchange(other.path_, {})) {}
  ~TempFile();

  const Fd& fd() const { return fd_; }
  const fs::path& path() const { return path_; }

  // Renames the file within its file system. With `durable`, the file survives a power cut once this returns OK.
  absl::Status CommitAs(const fs::path& destination, bool durable);

  // Unlinks the file and returns its open descriptor.
  Fd Detach() &&;

 private:
  TempFile(Fd fd, fs::path path) : fd_(std::move(fd)), path_(std::move(path)) {}

  Fd fd_;
  fs::path path_;
};

// File locks exclude other processes. The system releases a lock when its file is closed, however the holder ends.
enum class LockKind { kShared, kExclusive };

// Waits for the lock and returns the descriptor that holds it. Creates the file if it is missing.
absl::StatusOr<Fd> LockFile(const fs::path& path, LockKind kind);

// Takes the lock without waiting. Returns ALREADY_EXISTS if another holder prevents that.
absl::StatusOr<Fd> TryLockFile(const fs::path& path, LockKind kind);

// A regular file that is mapped read-only. Its bytes take no heap, and the kernel evicts them when memory is short.
class MappedFile {
 public:
  // Returns INVALID_ARGUMENT if `path` is not a regular file.
  static absl::StatusOr<MappedFile> Open(const fs::path& path);
  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  ~MappedFile();

  absl::string_view bytes() const { return bytes_; }

 private:
  explicit MappedFile(absl::string_view bytes) : bytes_(bytes) {}

  absl::string_view bytes_;
};

}  // namespace wheelfarm
