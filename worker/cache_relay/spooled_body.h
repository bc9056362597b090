#pragma once

#include <absl/strings/string_view.h>

#include <memory>
#include <optional>
#include <string>

#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/http/cache_path.h"
#include "common/http/server.h"

namespace wheelfarm {

// The body of a cache entry on its way through the relay. It is in memory while it is small, and then in a temporary
// file. It is not thread-safe.
class SpooledBody {
 public:
  SpooledBody(CacheKey key, fs::path temp_directory)
      : key_(std::move(key)), temp_directory_(std::move(temp_directory)) {}
  // Opens a file that SaveAs wrote, as a finished body. Returns nothing if the file cannot be read.
  static std::optional<SpooledBody> FromSaved(CacheKey key, const fs::path& path);

  // Returns false once the body is too large or the disk is full.
  bool Append(absl::string_view bytes);
  // Call this once, after the last Append. Returns whether the body is complete and valid: a file must have its key's
  // digest, and an action result must parse.
  bool Finish();
  void Clear();

  const CacheKey& key() const { return key_; }
  int64_t size_bytes() const { return size_bytes_; }
  bool has_failed() const { return has_failed_; }

  // Reads a finished body, as pread(2) does.
  ssize_t ReadAt(int64_t offset, char* bytes, std::size_t max_count) const;
  HttpResponse ToResponse() &&;
  // Moves the body to `path`, which must be on the same file system as the temporary directory.
  bool SaveAs(const fs::path& path) &&;

 private:
  bool Spill();
  const Fd& file() const { return spilled_ ? spilled_->fd() : saved_; }

  CacheKey key_;
  fs::path temp_directory_;
  Sha256 hash_;
  int64_t size_bytes_ = 0;
  // This is the whole body, or the part that the file does not have yet.
  std::string tail_;
  // At most one of these is set.
  std::unique_ptr<TempFile> spilled_;
  Fd saved_;
  bool has_failed_ = false;
};

}  // namespace wheelfarm
