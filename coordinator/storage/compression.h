// zstd streams, in constant memory.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "common/base/files.h"

struct ZSTD_DCtx_s;

namespace wheelfarm {

absl::Status Compress(const Fd& file, ByteSink sink);

// Reads what Compress wrote. DATA_LOSS if the file is damaged or cut short.
class Decompressor {
 public:
  static absl::StatusOr<Decompressor> Open(Fd file);

  // Of the original.
  int64_t size() const { return size_; }
  // Empty at the end.
  absl::StatusOr<std::string> Next();

 private:
  Decompressor(Fd file, int64_t size);

  Fd file_;
  int64_t size_;
  std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> context_;
  std::string input_;
  std::size_t input_used_ = 0;
  int64_t file_offset_ = 0;
  bool has_ended_ = false;
};

}  // namespace wheelfarm
