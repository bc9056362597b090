#include "coordinator/store/compression.h"

#include <absl/strings/str_cat.h>
#include <zstd.h>

#include <memory>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

// Calls `step` until it has used all of `piece` and has no more to give. Returns zstd's last answer, which is 0 at the
// end of a frame.
template <typename Step>
absl::StatusOr<std::size_t> Pump(absl::string_view piece, ByteSink sink, Step step) {
  std::string buffer(256 << 10, '\0');
  ZSTD_inBuffer input{piece.data(), piece.size(), 0};
  while (true) {
    ZSTD_outBuffer output{buffer.data(), buffer.size(), 0};
    const std::size_t answer = step(&output, &input);
    if (ZSTD_isError(answer) != 0)
      return absl::DataLossError(absl::StrCat("a stored log is damaged: ", ZSTD_getErrorName(answer)));
    if (output.pos > 0) RETURN_IF_ERROR(sink({buffer.data(), output.pos}));
    if (input.pos == input.size && (answer == 0 || output.pos < output.size)) return answer;
  }
}

}  // namespace

absl::Status Compress(const Fd& file, ByteSink sink) {
  const std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  const auto feed = [&](absl::string_view piece, ZSTD_EndDirective directive) {
    return Pump(
               piece, sink,
               [&](auto* output, auto* input) { return ZSTD_compressStream2(context.get(), output, input, directive); })
        .status();
  };
  RETURN_IF_ERROR(ReadInPieces(file, [&](absl::string_view piece) { return feed(piece, ZSTD_e_continue); }));
  return feed("", ZSTD_e_end);
}

absl::Status Decompress(const Fd& file, ByteSink sink) {
  const std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  std::size_t bytes_awaited = 1;
  RETURN_IF_ERROR(ReadInPieces(file, [&](absl::string_view piece) -> absl::Status {
    ASSIGN_OR_RETURN(bytes_awaited, Pump(piece, sink, [&](auto* output, auto* input) {
                       return ZSTD_decompressStream(context.get(), output, input);
                     }));
    return absl::OkStatus();
  }));
  return bytes_awaited == 0 ? absl::OkStatus() : absl::DataLossError("a stored log is cut short");
}

}  // namespace wheelfarm
