#pragma once

#include <absl/status/statusor.h>

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/base/mutex.h"

struct zip;

namespace wheelfarm {

// A zip file. Changes take effect together at Save. A member is identified by its index in Names().
class ZipArchive {
 public:
  // Returns INVALID_ARGUMENT unless the file passes CheckZipLayout.
  static absl::StatusOr<ZipArchive> Open(const fs::path& path);

  std::vector<std::string> Names() const;
  int64_t SizeOf(std::size_t member) const;
  // Several threads may call this at once. Returns INVALID_ARGUMENT if the member is damaged or has the wrong size.
  absl::Status Stream(std::size_t member, ByteSink sink) const;
  absl::StatusOr<std::string> Read(std::size_t member, int64_t max_bytes) const;

  absl::Status Rename(std::size_t member, const std::string& name);
  absl::Status Replace(std::size_t member, std::string contents);
  absl::Status Remove(std::size_t member);

  // Replaces the file. Unchanged members are copied still compressed, and the same changes give the same bytes.
  absl::Status Save() &&;

 private:
  using Handle = std::unique_ptr<zip, void (*)(zip*)>;

  // A handle serves one thread at a time, so Stream has a pool of them.
  struct Readers {
    Mutex mutex;
    std::vector<Handle> idle ABSL_GUARDED_BY(mutex);
  };

  ZipArchive(fs::path path, Handle archive) : path_(std::move(path)), archive_(std::move(archive)) {}
  static absl::StatusOr<Handle> OpenHandle(const fs::path& path);
  absl::StatusOr<Handle> TakeReader() const;
  absl::Status Check(bool succeeded) const;

  fs::path path_;
  std::deque<std::string> new_contents_;  // libzip reads them at Save.
  Handle archive_;
  std::unique_ptr<Readers> readers_ = std::make_unique<Readers>();
};

}  // namespace wheelfarm
