#include "coordinator/storage/compression.h"

#include <absl/strings/str_cat.h>
#include <zstd.h>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr int64_t kPieceBytes = 256 << 10;
constexpr int64_t kMaxHeaderBytes = 18;

absl::Status Damaged(absl::string_view how) { return absl::DataLossError(absl::StrCat("a stored log is ", how)); }

absl::Status Feed(ZSTD_CCtx* context, absl::string_view piece, ZSTD_EndDirective directive, ByteSink sink) {
  std::string buffer(kPieceBytes, '\0');
  ZSTD_inBuffer input{piece.data(), piece.size(), 0};
  while (true) {
    ZSTD_outBuffer output{buffer.data(), buffer.size(), 0};
    const std::size_t unsent = ZSTD_compressStream2(context, &output, &input, directive);
    if (ZSTD_isError(unsent) != 0)
      return absl::InternalError(absl::StrCat("cannot compress a log: ", ZSTD_getErrorName(unsent)));
    if (output.pos > 0) RETURN_IF_ERROR(sink({buffer.data(), output.pos}));
    if (input.pos == input.size && (unsent == 0 || directive != ZSTD_e_end)) return absl::OkStatus();
  }
}

}  // namespace

absl::Status Compress(const Fd& file, ByteSink sink) {
  const std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  ASSIGN_OR_RETURN(const int64_t size, FileSize(file));
  ZSTD_CCtx_setPledgedSrcSize(context.get(), size);  // It goes into the header, where Decompressor finds it.
  RETURN_IF_ERROR(
      ReadInChunks(file, [&](absl::string_view piece) { return Feed(context.get(), piece, ZSTD_e_continue, sink); }));
  return Feed(context.get(), "", ZSTD_e_end, sink);
}

Decompressor::Decompressor(Fd file, int64_t size)
    : file_(std::move(file)), size_(size), context_(ZSTD_createDCtx(), ZSTD_freeDCtx) {}

absl::StatusOr<Decompressor> Decompressor::Open(Fd file) {
  ASSIGN_OR_RETURN(const std::string header, ReadAt(file, 0, kMaxHeaderBytes));
  const auto size = static_cast<int64_t>(ZSTD_getFrameContentSize(header.data(), header.size()));
  if (size < 0) return Damaged("damaged at its start");
  return Decompressor(std::move(file), size);
}

absl::StatusOr<std::string> Decompressor::Next() {
  std::string piece(kPieceBytes, '\0');
  ZSTD_outBuffer output{piece.data(), piece.size(), 0};
  while (output.pos == 0 && !has_ended_) {
    if (input_used_ == input_.size()) {
      ASSIGN_OR_RETURN(input_, ReadAt(file_, file_offset_, kPieceBytes));
      file_offset_ += std::ssize(input_);
      input_used_ = 0;
    }
    ZSTD_inBuffer input{input_.data(), input_.size(), input_used_};
    const std::size_t awaited = ZSTD_decompressStream(context_.get(), &output, &input);
    if (ZSTD_isError(awaited) != 0) return Damaged(absl::StrCat("damaged: ", ZSTD_getErrorName(awaited)));
    input_used_ = input.pos;
    has_ended_ = awaited == 0;
    if (input_.empty() && output.pos == 0 && !has_ended_) return Damaged("cut short");
  }
  piece.resize(output.pos);
  return piece;
}

}  // namespace wheelfarm
