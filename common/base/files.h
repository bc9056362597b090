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

namespace wheelfarm {

namespace fs = std::filesystem;

// Receives a stream piece by piece. An error stops the stream and is passed on.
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

// open(2), always with O_CLOEXEC.
absl::StatusOr<Fd> OpenFile(const fs::path& path, int flags, mode_t mode = 0644);

absl::StatusOr<int64_t> FileSize(const Fd& file);
absl::Status WriteAll(const Fd& file, absl::string_view bytes);

// Up to `max_bytes` from `offset`; fewer only at the end of the file.
absl::StatusOr<std::string> ReadAt(const Fd& file, int64_t offset, int64_t max_bytes);

// Streams from the current position to the end, in constant memory.
absl::Status ReadInChunks(const Fd& file, ByteSink sink);

// For small files. INVALID_ARGUMENT past `max_bytes`.
absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t max_bytes = 16 << 20);

// The SHA-256, in hex, of a file that is no link.
absl::StatusOr<std::string> DigestOfFile(const fs::path& path);

// For what can be made again.
absl::Status WriteFile(const fs::path& path, absl::string_view bytes, mode_t mode = 0644);

// After OK the contents survive a power cut; readers see the old file or the new one.
absl::Status WriteFileAtomically(const fs::path& path, absl::string_view bytes, mode_t mode = 0644);

absl::Status SyncDirectory(const fs::path& path);

// Makes missing parents too. Only the last directory gets `mode`, and only if it is new.
absl::Status MakeDirectories(const fs::path& path, mode_t mode = 0755);

// Follows no link, and gets through the read-only directories that Bazel leaves. A missing tree is OK.
absl::Status RemoveTree(const fs::path& path);

absl::Status Rename(const fs::path& from, const fs::path& to);

// The disk space that a tree takes. It follows no link, and counts a file with several names once.
int64_t DiskUse(const fs::path& path);

// Sorted. Empty if the directory cannot be read.
std::vector<fs::path> ListOrEmpty(const fs::path& directory);

// For work that would be wrong if it missed one: these fail if a directory cannot be read to its end. The second lists
// all that lies under the directory, each directory before its entries, and follows no link.
absl::StatusOr<std::vector<fs::path>> ListDirectory(const fs::path& directory);
absl::StatusOr<std::vector<fs::path>> ListTree(const fs::path& directory);

// Follows links. False on any error.
bool PathExists(const fs::path& path);

// Whether `path` is `directory` or lies under it, judged by the names alone.
bool IsWithin(const fs::path& path, const fs::path& directory);

// A new directory, which goes with this object.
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

// TMPDIR, or else /tmp.
fs::path SystemTempDirectory();

// A file being written under a temporary name, which is removed unless it is committed.
class TempFile {
 public:
  static absl::StatusOr<TempFile> Create(const fs::path& directory, mode_t mode = 0644);
  TempFile(TempFile&& other) noexcept : fd_(std::move(other.fd_)), path_(std::exchange(other.path_, {})) {}
  ~TempFile();

  const Fd& fd() const { return fd_; }
  const fs::path& path() const { return path_; }

  // Renames it, on the same file system. With `durable`, the file survives a power cut once this returns.
  absl::Status CommitAs(const fs::path& destination, bool durable);

  // Removes the name and hands over the open file.
  Fd Detach() &&;

 private:
  TempFile(Fd fd, fs::path path) : fd_(std::move(fd)), path_(std::move(path)) {}

  Fd fd_;
  fs::path path_;
};

}  // namespace wheelfarm
