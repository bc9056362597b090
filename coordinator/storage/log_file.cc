#include "coordinator/storage/log_file.h"

#include <absl/strings/str_cat.h>
#include <zstd.h>

#include <algorithm>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr int64_t kLogPieceBytes = 256 << 10;
constexpr int64_t kMaxZstdHeaderBytes = 18;

absl::Status DamagedLogError(absl::string_view how) {
  return absl::DataLossError(absl::StrCat("a stored log is ", how));
}

absl::Status CompressPiece(ZSTD_CCtx* context, absl::string_view piece, ZSTD_EndDirective directive, ByteSink sink) {
  std::string buffer(kLogPieceBytes, '\0');
  ZSTD_inBuffer input{piece.data(), piece.size(), 0};
  while (true) {
    ZSTD_outBuffer output{buffer.data(), buffer.size(), 0};
    const std::size_t unflushed = ZSTD_compressStream2(context, &output, &input, directive);
    if (ZSTD_isError(unflushed) != 0)
      return absl::InternalError(absl::StrCat("cannot compress a log: ", ZSTD_getErrorName(unflushed)));
    if (output.pos > 0) RETURN_IF_ERROR(sink({buffer.data(), output.pos}));
    if (input.pos == input.size && (unflushed == 0 || directive != ZSTD_e_end)) return absl::OkStatus();
  }
}

}  // namespace

absl::Status CompressLog(const Fd& file, ByteSink sink) {
  const std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  ASSIGN_OR_RETURN(const int64_t size, FileSize(file));
  ZSTD_CCtx_setPledgedSrcSize(context.get(), size);  // LogReader reads the size from the header.
  RETURN_IF_ERROR(ReadInChunks(
      file, [&](absl::string_view piece) { return CompressPiece(context.get(), piece, ZSTD_e_continue, sink); }));
  return CompressPiece(context.get(), "", ZSTD_e_end, sink);
}

absl::StatusOr<std::string> LogReader::Archive::Next() {
  std::string piece(kLogPieceBytes, '\0');
  ZSTD_outBuffer output{piece.data(), piece.size(), 0};
  while (output.pos == 0 && !has_ended) {
    if (compressed_used == compressed.size()) {
      ASSIGN_OR_RETURN(compressed, ReadAt(file, file_offset, kLogPieceBytes));
      file_offset += std::ssize(compressed);
      compressed_used = 0;
    }
    ZSTD_inBuffer input{compressed.data(), compressed.size(), compressed_used};
    const std::size_t remaining = ZSTD_decompressStream(context.get(), &output, &input);
    if (ZSTD_isError(remaining) != 0) return DamagedLogError(absl::StrCat("damaged: ", ZSTD_getErrorName(remaining)));
    compressed_used = input.pos;
    has_ended = remaining == 0;
    if (compressed.empty() && output.pos == 0 && !has_ended) return DamagedLogError("cut short");
  }
  piece.resize(output.pos);
  return piece;
}

absl::StatusOr<LogReader> LogReader::OfPlainFile(Fd file) {
  LogReader reader;
  ASSIGN_OR_RETURN(reader.size_, FileSize(file));
  reader.plain_ = std::move(file);
  return reader;
}

absl::StatusOr<LogReader> LogReader::OfArchive(Fd file) {
  ASSIGN_OR_RETURN(const std::string header, ReadAt(file, 0, kMaxZstdHeaderBytes));
  LogReader reader;
  reader.size_ = static_cast<int64_t>(ZSTD_getFrameContentSize(header.data(), header.size()));
  if (reader.size_ < 0) return DamagedLogError("damaged at its start");
  reader.archive_ = std::make_unique<Archive>(Archive{std::move(file), {ZSTD_createDCtx(), ZSTD_freeDCtx}});
  return reader;
}

LogReader LogReader::OfText(std::string text) {
  LogReader reader;
  reader.size_ = std::ssize(text);
  reader.pending_ = std::move(text);
  return reader;
}

absl::Status LogReader::SkipTo(int64_t offset, absl::FunctionRef<absl::Status()> check_cancelled) {
  if (offset >= size_) {
    archive_.reset();
    pending_.clear();
  }
  if (plain_.valid() || offset >= size_) offset_ = std::min(offset, size_);
  while (offset_ < std::min(offset, size_)) {
    RETURN_IF_ERROR(check_cancelled());
    ASSIGN_OR_RETURN(const std::string piece, Next());
    if (piece.empty()) break;
    if (offset_ > offset) pending_ = piece.substr(piece.size() - (offset_ - offset));
    offset_ = std::min(offset_, offset);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> LogReader::Next() {
  std::string piece = std::exchange(pending_, "");
  if (piece.empty() && archive_) {
    ASSIGN_OR_RETURN(piece, archive_->Next());
  } else if (plain_.valid()) {
    ASSIGN_OR_RETURN(piece, ReadAt(plain_, offset_, std::min<int64_t>(kLogPieceBytes, size_ - offset_)));
  }
  offset_ += std::ssize(piece);
  return piece;
}

}  // namespace wheelfarm
