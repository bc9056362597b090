#pragma once

#include <absl/status/statusor.h>

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "common/base/files.h"

struct zip;

namespace wheelfarm {

// A zip file, with changes that take effect together at Save. Members are known by their place in Names().
class ZipArchive {
 public:
  static absl::StatusOr<ZipArchive> Open(const fs::path& path);

  std::vector<std::string> Names() const;
  absl::StatusOr<std::string> Read(std::size_t member, int64_t max_bytes) const;

  absl::Status Rename(std::size_t member, const std::string& name);
  absl::Status Replace(std::size_t member, std::string contents);
  absl::Status Remove(std::size_t member);

  // Replaces the file. Unchanged members are copied still compressed, and the same changes give the same bytes.
  absl::Status Save() &&;

 private:
  explicit ZipArchive(zip* archive);
  absl::Status Check(bool succeeded) const;

  std::deque<std::string> new_contents_;  // libzip reads them at Save.
  std::unique_ptr<zip, void (*)(zip*)> archive_;
};

}  // namespace wheelfarm
