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
  int takers = 0;
  const auto takes = [&](const absl::Status& status) {
    if (!status.ok() && !absl::IsInvalidArgument(status) && !absl::IsUnimplemented(status)) std::abort();
    takers += status.ok() ? 1 : 0;
    return status.ok();
  };
  takes(CheckZipLayout(bytes));
  takes(InspectElf(bytes, CancellationToken()).status());
  if (const auto record = ParseRecord(bytes); takes(record.status())) {
    for (const auto& [name, row] : *record) RecordedFile(row).Finish().IgnoreError();
  }
  takes(FindGpuCode(".nv_fatbin", bytes).status());
  if (const auto groups = FindGpuCode(".rodata", bytes); groups.ok()) {
    const GpuCoverage coverage(GpuCodes(groups->begin(), groups->end()), {86});
    if (coverage.without_any > coverage.without_machine_code || coverage.without_machine_code > coverage.containers)
      std::abort();
  }
  if (const std::optional<ByteRange> range = ParseRange(bytes, 1000)) {
    if (range->offset < 0 || range->size < 0 || range->offset + range->size > 1000) std::abort();
    ++takers;
  }
  return takers;
}

}  // namespace wheelfarm

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer dictates the name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  wheelfarm::FeedParsers({data, size});
  return 0;
}
