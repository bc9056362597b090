#include "common/inspect/instructions.h"

#include <Zydis/Zydis.h>

#include <array>

#include "common/base/mutex.h"
#include "common/base/parallel.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

// A piece may start inside an instruction. The decoder falls into step within a few, so the error is some in a million.
constexpr std::size_t kDecodeChunkBytes = 4 << 20;

using CountByExtension = std::array<int64_t, ZYDIS_ISA_EXT_MAX_VALUE + 1>;

CountByExtension DecodeAndCount(absl::string_view code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
  CountByExtension counts{};
  ZydisDecodedInstruction instruction;
  while (!code.empty()) {
    const bool decoded =
        ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data(), code.size(), &instruction));
    if (decoded) ++counts[instruction.meta.isa_ext];
    code.remove_prefix(decoded ? instruction.length : 1);
  }
  return counts;
}

}  // namespace

absl::StatusOr<v1::Instructions> CountInstructions(const std::vector<absl::string_view>& code,
                                                   const CancellationToken& stop) {
  std::vector<absl::string_view> pieces;
  for (const absl::string_view run : code) {
    for (std::size_t offset = 0; offset < run.size(); offset += kDecodeChunkBytes)
      pieces.push_back(run.substr(offset, kDecodeChunkBytes));
  }
  Mutex mutex;
  CountByExtension all{};
  RETURN_IF_ERROR(ForEachInParallel(pieces.size(), [&](std::size_t index) {
    const CountByExtension counts = DecodeAndCount(pieces[index]);
    const MutexLock lock(mutex);
    for (std::size_t extension = 0; extension < all.size(); ++extension) all[extension] += counts[extension];
    return stop.cancelled() ? absl::CancelledError("interrupted") : absl::OkStatus();
  }));
  v1::Instructions counts;
  counts.set_sse(all[ZYDIS_ISA_EXT_SSE] + all[ZYDIS_ISA_EXT_SSE2] + all[ZYDIS_ISA_EXT_SSE3] + all[ZYDIS_ISA_EXT_SSSE3] +
                 all[ZYDIS_ISA_EXT_SSE4]);
  counts.set_avx(all[ZYDIS_ISA_EXT_AVX] + all[ZYDIS_ISA_EXT_AVXAES] + all[ZYDIS_ISA_EXT_F16C] +
                 all[ZYDIS_ISA_EXT_VAES] + all[ZYDIS_ISA_EXT_VPCLMULQDQ]);
  counts.set_avx2(all[ZYDIS_ISA_EXT_AVX2] + all[ZYDIS_ISA_EXT_AVX2GATHER] + all[ZYDIS_ISA_EXT_AVX_VNNI]);
  counts.set_fma(all[ZYDIS_ISA_EXT_FMA]);
  counts.set_avx512(all[ZYDIS_ISA_EXT_AVX512EVEX] + all[ZYDIS_ISA_EXT_AVX512VEX]);
  return counts;
}

int64_t VectorInstructions(const v1::Instructions& counts) {
  return counts.sse() + counts.avx() + counts.avx2() + counts.fma() + counts.avx512();
}

double ShareOf(int64_t count, const v1::Instructions& counts) {
  return count == 0 ? 0 : static_cast<double>(count) / static_cast<double>(VectorInstructions(counts));
}

double AvxShare(const v1::Instructions& counts) { return ShareOf(VectorInstructions(counts) - counts.sse(), counts); }

}  // namespace wheelfarm
