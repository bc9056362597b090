#include "coordinator/cache/entry.h"

#include <cstring>

#include "common/base/digest.h"

namespace wheelfarm {

EntryKey EntryKey::OfFile(absl::string_view sha256) {
  EntryKey key{.kind = Kind::kFile};
  sha256.copy(key.digest.data(), key.digest.size());
  return key;
}

EntryKey EntryKey::OfResult(absl::string_view name_space, absl::string_view action_hash) {
  Sha256 hash;
  hash.Add(name_space);
  hash.Add(action_hash);
  EntryKey key = OfFile(hash.FinishRaw());
  key.kind = Kind::kResult;
  return key;
}

bool Entry::Matches(absl::string_view sha256) const {
  return checksum == ChecksumOf(sha256) && (key.kind == EntryKey::Kind::kResult || key == EntryKey::OfFile(sha256));
}

uint32_t ChecksumOf(absl::string_view sha256) {
  uint32_t checksum = 0;
  std::memcpy(&checksum, sha256.data() + sha256.size() - sizeof checksum, sizeof checksum);
  return checksum;
}

}  // namespace wheelfarm
