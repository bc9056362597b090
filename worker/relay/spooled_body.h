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

// A cache entry passing through the relay: in memory while it is small, and beyond that in a temporary file in `spool`.
class SpooledBody {
 public:
  SpooledBody(CacheKey key, fs::path spool) : key_(std::move(key)), spool_(std::move(spool)) {}
  // What SaveAs left, as after Finish.
  static std::optional<SpooledBody> FromSaved(CacheKey key, const fs::path& path);

  // False from the moment that it is too large or the disk is full.
  bool Append(absl::string_view bytes);
  // Call it once, after the last Append. Whether all was kept, and a file has its key's digest, or a result parses.
  bool Finish();
  void Clear();

  const CacheKey& key() const { return key_; }
  int64_t size_bytes() const { return size_bytes_; }
  bool is_lost() const { return is_lost_; }

  // After Finish. Like pread(2).
  ssize_t ReadAt(int64_t offset, char* bytes, std::size_t max_count) const;
  HttpResponse ToResponse() &&;
  // A large one is only renamed, so `path` must be on the spool's file system.
  bool SaveAs(const fs::path& path) &&;

 private:
  bool Spill();
  const Fd& file() const { return spilled_ ? spilled_->fd() : saved_; }

  CacheKey key_;
  fs::path spool_;
  Sha256 hash_;
  int64_t size_bytes_ = 0;
  // All of the body, or what the file does not have yet.
  std::string tail_;
  // At most one of these is set.
  std::unique_ptr<TempFile> spilled_;
  Fd saved_;
  bool is_lost_ = false;
};

}  // namespace wheelfarm
