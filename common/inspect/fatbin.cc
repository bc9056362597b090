#include "common/inspect/fatbin.h"

#include <absl/strings/str_cat.h>
#include <lz4.h>
#include <re2/re2.h>
#include <zstd.h>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>

#include "common/base/little_endian.h"

namespace wheelfarm {
namespace {

// The magic number, version 1, and a header of 16 bytes. The size of the entries follows.
constexpr absl::string_view kStart("\x50\xed\x55\xba\x01\x00\x10\x00", 8);
constexpr uint64_t kContainerHeaderBytes = 16;
constexpr uint64_t kMinEntryHeaderBytes = 64;
constexpr uint64_t kPtx = 1;
constexpr uint64_t kMachineCode = 2;
constexpr uint64_t kLz4 = 0x2000;
constexpr uint64_t kZstd = 0x8000;
// PTX names its target after a short comment.
constexpr int kPtxStartBytes = 2048;
constexpr uint64_t kOnlyThisGpu = 0x100000;
constexpr uint64_t kOnlyThisFamily = 0x200000;
// A cubin with no kernel has 0.7 to 2 KB, and one with an empty kernel 2.3 KB or more.
constexpr uint64_t kMaxEmptyCubinBytes = 2200;
constexpr std::size_t kMaxTargetsPerFatbin = 200;
constexpr std::size_t kMaxGroups = 1000;

// A target is whether the code is PTX, its capability and a suffix. Targets sort in the order in which they are listed.
using EntryTarget = std::tuple<bool, uint64_t, absl::string_view>;

struct Container {
  uint64_t size = 0;
  std::set<EntryTarget> targets;
  bool empty = true;
};

// Returns as much of the start of the PTX as can be decompressed.
std::string StartOfPtx(absl::string_view payload, uint64_t flags) {
  std::string text(kPtxStartBytes, '\0');
  if ((flags & kLz4) != 0) {
    const int size = static_cast<int>(std::min<std::size_t>(payload.size(), LZ4_MAX_INPUT_SIZE));
    LZ4_decompress_safe_partial(payload.data(), text.data(), size, kPtxStartBytes, kPtxStartBytes);
  } else if ((flags & kZstd) != 0) {
    thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> kContext(ZSTD_createDCtx(), ZSTD_freeDCtx);
    ZSTD_DCtx_reset(kContext.get(), ZSTD_reset_session_only);
    ZSTD_inBuffer input{payload.data(), payload.size(), 0};
    ZSTD_outBuffer output{text.data(), text.size(), 0};
    ZSTD_decompressStream(kContext.get(), &output, &input);
  } else {
    payload.copy(text.data(), text.size());
  }
  return text;
}

// The driver goes by the text. TensorFlow 2.16 to 2.20 put sm_90a under a header that says 90.
EntryTarget TargetOfPtx(absl::string_view payload, uint64_t flags, const EntryTarget& in_header) {
  static const RE2 kTarget(R"((?m)^\s*\.target\s+sm_(\d{2,3})([af]?))", RE2::Latin1);
  uint64_t capability = 0;
  std::string suffix;
  if (!RE2::PartialMatch(StartOfPtx(payload, flags), kTarget, &capability, &suffix)) return in_header;
  return {true, capability, suffix.empty() ? "" : suffix == "a" ? "a" : "f"};
}

// Returns nothing unless the container's entries end exactly at its stated size.
std::optional<Container> ReadContainer(absl::string_view bytes, int64_t& entries_left) {
  const uint64_t size = NumberAt<uint64_t>(bytes, kStart.size());
  if (!InBounds(bytes, kContainerHeaderBytes, size)) return std::nullopt;
  Container container{.size = kContainerHeaderBytes + size};
  for (absl::string_view rest = bytes.substr(kContainerHeaderBytes, size); !rest.empty();) {
    const uint64_t kind = NumberAt<uint16_t>(rest, 0);
    const uint64_t header = NumberAt<uint32_t>(rest, 4);
    const uint64_t payload = NumberAt<uint64_t>(rest, 8);
    const uint64_t capability = NumberAt<uint32_t>(rest, 28);
    const uint64_t flags = NumberAt<uint64_t>(rest, 40);
    if (--entries_left < 0 || header < kMinEntryHeaderBytes || !InBounds(rest, header, payload)) return std::nullopt;
    if (kind == kPtx || kind == kMachineCode) {
      if (capability < 10 || capability > 999 || container.targets.size() == kMaxTargetsPerFatbin) return std::nullopt;
      const char* suffix = (flags & kOnlyThisGpu) != 0 ? "a" : (flags & kOnlyThisFamily) != 0 ? "f" : "";
      const EntryTarget target(kind == kPtx, capability, suffix);
      container.targets.insert(kind == kPtx ? TargetOfPtx(rest.substr(header, payload), flags, target) : target);
      const uint64_t unpacked = std::max(payload, NumberAt<uint64_t>(rest, 56));
      if (kind == kPtx || unpacked > kMaxEmptyCubinBytes) container.empty = false;
    }
    rest.remove_prefix(header + payload);
  }
  return container;
}

absl::Status Malformed(absl::string_view section, std::size_t offset) {
  return absl::InvalidArgumentError(absl::StrCat("its GPU code is malformed at byte ", offset, " of ", section));
}

}  // namespace

absl::StatusOr<std::vector<v1::GpuCode>> FindGpuCode(absl::string_view section, absl::string_view bytes) {
  const bool is_fatbin_section = section == ".nv_fatbin";
  // Otherwise many false starts, each with a long run of entries, would take quadratic time.
  int64_t entries_left = std::ssize(bytes) / 16 + 1000;
  std::map<std::pair<bool, std::set<EntryTarget>>, int64_t> counts;
  for (std::size_t offset = 0; offset < bytes.size();) {
    const void* found = memmem(bytes.data() + offset, bytes.size() - offset, kStart.data(), kStart.size());
    const std::size_t start = found == nullptr ? bytes.size() : static_cast<const char*>(found) - bytes.data();
    if (is_fatbin_section && bytes.find_first_not_of('\0', offset) < start) return Malformed(section, offset);
    if (found == nullptr) break;
    std::optional<Container> container = ReadContainer(bytes.substr(start), entries_left);
    if (!container && (is_fatbin_section || entries_left < 0)) return Malformed(section, start);
    offset = start + (container ? container->size : kStart.size());
    if (container && !container->targets.empty()) ++counts[{container->empty, std::move(container->targets)}];
    if (counts.size() > kMaxGroups) return Malformed(section, start);
  }
  std::vector<v1::GpuCode> groups;
  for (const auto& [kind, count] : counts) {
    v1::GpuCode& group = groups.emplace_back();
    group.set_section(std::string(section));
    group.set_empty(kind.first);
    group.set_containers(count);
    for (const auto& [is_ptx, capability, suffix] : kind.second)
      group.add_targets(absl::StrCat(is_ptx ? "compute_" : "sm_", capability, suffix));
  }
  return groups;
}

}  // namespace wheelfarm
