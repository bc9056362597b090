#include "tests/fuzz/parsers.h"

#include <cstdlib>

#include "common/http/ranges.h"
#include "common/inspect/elf_file.h"
#include "common/inspect/fatbin.h"
#include "common/inspect/gpu_coverage.h"
#include "common/wheel/record.h"
#include "common/wheel/zip_layout.h"

namespace wheelfarm {

int FeedParsers(absl::string_view bytes) {
  int accepted = 0;
  const auto accepts = [&](const absl::Status& status) {
    if (!status.ok() && !absl::IsInvalidArgument(status) && !absl::IsUnimplemented(status)) std::abort();
    accepted += status.ok() ? 1 : 0;
    return status.ok();
  };
  accepts(CheckZipLayout(bytes));
  accepts(InspectElf(bytes, CancellationToken()).status());
  if (const auto record = ParseRecord(bytes); accepts(record.status())) {
    for (const auto& [name, entry] : *record) RecordChecker(entry).Finish().IgnoreError();
  }
  accepts(FindGpuCode(".nv_fatbin", bytes).status());
  if (const auto groups = FindGpuCode(".rodata", bytes); groups.ok()) {
    const GpuCoverage coverage(GpuCodes(groups->begin(), groups->end()), {86});
    if (coverage.without_any > coverage.without_machine_code || coverage.without_machine_code > coverage.containers)
      std::abort();
  }
  if (const std::optional<ByteRange> range = ParseRange(bytes, 1000)) {
    if (range->offset < 0 || range->size < 0 || range->offset + range->size > 1000) std::abort();
    ++accepted;
  }
  return accepted;
}

}  // namespace wheelfarm

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer dictates the name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  wheelfarm::FeedParsers({data, size});
  return 0;
}
