#include "coordinator/storage/log_reader.h"

#include "common/base/status.h"

namespace wheelfarm {

absl::StatusOr<LogReader> LogReader::OfPlainFile(Fd file) {
  LogReader reader;
  ASSIGN_OR_RETURN(reader.size_, FileSize(file));
  reader.plain_ = std::move(file);
  return reader;
}

absl::StatusOr<LogReader> LogReader::OfArchive(Fd file) {
  LogReader reader;
  ASSIGN_OR_RETURN(reader.archive_, Decompressor::Open(std::move(file)));
  reader.size_ = reader.archive_->size();
  return reader;
}

LogReader LogReader::OfText(std::string text) {
  LogReader reader;
  reader.size_ = std::ssize(text);
  reader.held_ = std::move(text);
  return reader;
}

absl::Status LogReader::SkipTo(int64_t offset, absl::FunctionRef<absl::Status()> go_on) {
  if (offset >= size_) {
    archive_.reset();
    held_.clear();
  }
  if (plain_.valid() || offset >= size_) offset_ = std::min(offset, size_);
  while (offset_ < std::min(offset, size_)) {
    RETURN_IF_ERROR(go_on());
    ASSIGN_OR_RETURN(const std::string piece, Next());
    if (piece.empty()) break;
    if (offset_ > offset) held_ = piece.substr(piece.size() - (offset_ - offset));
    offset_ = std::min(offset_, offset);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> LogReader::Next() {
  std::string piece = std::exchange(held_, "");
  if (piece.empty() && archive_) {
    ASSIGN_OR_RETURN(piece, archive_->Next());
  } else if (plain_.valid()) {
    ASSIGN_OR_RETURN(piece, ReadAt(plain_, offset_, std::min<int64_t>(256 << 10, size_ - offset_)));
  }
  offset_ += std::ssize(piece);
  return piece;
}

}  // namespace wheelfarm
