// What the cache records about one entry, both in memory and in its index file. An entry is either an action result,
// from Bazel's action cache, or a file, from Bazel's content-addressable store (CAS).
#pragma once

#include <absl/strings/string_view.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <limits>

#include "common/base/digest.h"

namespace wheelfarm {

// The number of a slot, which gives an entry its place in the index and the name of the file with its bytes.
using SlotId = uint32_t;
// The number of a group of slots. A group shares a directory, whose names then fit in one disk block.
using SlotGroup = uint32_t;
inline constexpr SlotId kSlotsPerGroup = 256;

// Orders the uses of entries, even across restarts. Only comparisons of stamps mean anything.
using UseStamp = int64_t;
// This is later than every use.
inline constexpr UseStamp kMaxUseStamp = std::numeric_limits<UseStamp>::max();

struct EntryKey {
  // The values are stored in the index.
  enum class Kind : uint8_t { kNone, kCas, kActionCache };

  // `sha256` is raw, not hex.
  static EntryKey OfFile(absl::string_view sha256) {
    EntryKey key{.kind = Kind::kCas};
    sha256.copy(key.digest.data(), key.digest.size());
    return key;
  }

  static EntryKey OfResult(absl::string_view name_space, absl::string_view action_hash) {
    Sha256 hash;
    hash.Add(name_space);
    hash.Add(action_hash);
    return {OfFile(hash.FinishRaw()).digest, Kind::kActionCache};
  }

  bool operator==(const EntryKey&) const = default;

  // The first 184 bits of a SHA-256.
  std::array<char, 23> digest{};
  Kind kind = Kind::kNone;
};

// The index stores this struct byte for byte.
struct CacheEntry {
  // Returns the last 32 bits of a raw SHA-256.
  static uint32_t ChecksumOf(absl::string_view sha256) {
    uint32_t tail = 0;
    std::memcpy(&tail, sha256.data() + sha256.size() - sizeof tail, sizeof tail);
    return tail;
  }

  // Returns whether bytes with this raw SHA-256 are the entry's contents.
  bool Matches(absl::string_view sha256) const {
    return checksum == ChecksumOf(sha256) &&
           (key.kind == EntryKey::Kind::kActionCache || key == EntryKey::OfFile(sha256));
  }

  EntryKey key;
  int64_t size_bytes = 0;
  UseStamp last_use = 0;
  // The last job to write a result, or the first job to upload a file.
  int64_t job_id = 0;
  // The checksum of the contents. A result needs it, because its key says nothing about its contents.
  uint32_t checksum = 0;
  // In the index, this is a CRC of the fields above.
  uint32_t crc = 0;
};

}  // namespace wheelfarm
