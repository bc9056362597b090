// What the cache knows about one result or file, in memory and in its index alike.
#pragma once

#include <absl/strings/string_view.h>

#include <array>
#include <cstdint>
#include <limits>

namespace wheelfarm {

// An entry's number: its place in the index, and the name of the file with its bytes.
using Slot = uint32_t;
// The slots of a group share a directory, whose names then fit one disk block.
inline constexpr Slot kSlotsPerGroup = 256;

// Orders the uses of entries, across restarts. Only comparisons mean anything.
using Stamp = int64_t;
inline constexpr Stamp kNever = std::numeric_limits<Stamp>::max();

struct EntryKey {
  enum class Kind : uint8_t { kNone, kFile, kResult };

  // `sha256` is raw, not hex.
  static EntryKey OfFile(absl::string_view sha256);
  static EntryKey OfResult(absl::string_view name_space, absl::string_view action_hash);

  bool operator==(const EntryKey&) const = default;

  // The first 184 bits of a SHA-256.
  std::array<char, 23> digest{};
  Kind kind = Kind::kNone;
};

struct Entry {
  // Whether bytes with this raw SHA-256 are the entry's.
  bool Matches(absl::string_view sha256) const;

  EntryKey key;
  int64_t size_bytes = 0;
  Stamp last_use = 0;
  // A result's last writer, or a file's first.
  int64_t job_id = 0;
  // ChecksumOf the bytes, since a result's key says nothing about them.
  uint32_t checksum = 0;
  // In the index, a CRC of all the above.
  uint32_t seal = 0;
};

uint32_t ChecksumOf(absl::string_view sha256);

}  // namespace wheelfarm
