// The two forms of a log on disk: a plain file, and an archive that is one zstd frame.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "common/base/files.h"

struct ZSTD_DCtx_s;

namespace wheelfarm {

// Streams the archive of a plain file to `sink`, in constant memory.
absl::Status CompressLog(const Fd& file, ByteSink sink);

// Reads a log forwards in constant memory, up to the size that it had when it was opened. Calls fail with DATA_LOSS if
// an archive is damaged or truncated. It is not thread-safe.
class LogReader {
 public:
  static absl::StatusOr<LogReader> OfPlainFile(Fd file);
  static absl::StatusOr<LogReader> OfArchive(Fd file);
  static LogReader OfText(std::string text);

  // Returns the uncompressed size.
  int64_t size() const { return size_; }

  // Skipping through an archive takes time, so this calls `check_cancelled` repeatedly and returns its first error.
  absl::Status SkipTo(int64_t offset, absl::FunctionRef<absl::Status()> check_cancelled);

  // Returns the next piece, which is empty only at the end.
  absl::StatusOr<std::string> Next();

 private:
  // The state of decompressing an archive.
  struct Archive {
    absl::StatusOr<std::string> Next();

    Fd file;
    std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> context;
    std::string compressed;
    std::size_t compressed_used = 0;
    int64_t file_offset = 0;
    bool has_ended = false;
  };

  LogReader() = default;

  Fd plain_;
  std::unique_ptr<Archive> archive_;
  // Next returns these bytes before it reads any more.
  std::string pending_;
  int64_t size_ = 0;
  int64_t offset_ = 0;
};

}  // namespace wheelfarm
