#include "coordinator/cache/upload.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <atomic>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

// Large writes cost far less for each byte, but thousands of uploads cannot all have a large buffer.
constexpr std::size_t kLargeGatherBytes = 256 << 10;
constexpr std::size_t kSmallGatherBytes = 8 << 10;
constexpr int kMaxLargeBuffers = 100;

std::atomic<int> uploads_in_progress = 0;

}  // namespace

CacheUpload::CacheUpload(EntryStore& store, const EntryKey& key, int64_t job_id, int64_t expected_bytes,
                         int64_t max_bytes)
    : store_(store),
      key_(key),
      job_id_(job_id),
      expected_bytes_(expected_bytes),
      max_bytes_(max_bytes),
      gather_bytes_(uploads_in_progress++ < kMaxLargeBuffers ? kLargeGatherBytes : kSmallGatherBytes) {
  gathered_.reserve(expected_bytes > 0 ? std::min<std::size_t>(expected_bytes, gather_bytes_) : 0);
  if (key.kind == EntryKey::Kind::kFile) twin_ = store.Peek(key);
}

CacheUpload::~CacheUpload() {
  --uploads_in_progress;
  file_.Close();
  if (slot_ != SlotTable::kNoSlot) store_.Discard(slot_);
}

absl::Status CacheUpload::MakeRoom(std::size_t bytes, IoMode mode) {
  const int64_t total = std::max(hash_.size_bytes() + static_cast<int64_t>(bytes), expected_bytes_);
  return twin_ || total > max_bytes_ ? absl::OkStatus() : Reserve(total, mode);
}

absl::Status CacheUpload::Reserve(int64_t bytes, IoMode mode) {
  if (slot_ != SlotTable::kNoSlot && bytes <= reserved_bytes_) return absl::OkStatus();
  bytes = std::max(bytes, expected_bytes_);
  ASSIGN_OR_RETURN(slot_, store_.Reserve(slot_, bytes, mode));
  reserved_bytes_ = bytes;
  return absl::OkStatus();
}

absl::Status CacheUpload::Write(absl::string_view bytes) {
  hash_.Add(bytes);
  if (std::max(hash_.size_bytes(), expected_bytes_) > max_bytes_) {
    return absl::InvalidArgumentError(absl::StrCat("the cache takes at most ", max_bytes_, " bytes for one of these"));
  }
  while (!bytes.empty()) {
    if (gathered_.size() == gather_bytes_) RETURN_IF_ERROR(Flush());
    const absl::string_view part = bytes.substr(0, gather_bytes_ - gathered_.size());
    gathered_.append(part.data(), part.size());
    bytes.remove_prefix(part.size());
  }
  return absl::OkStatus();
}

absl::Status CacheUpload::Finish() {
  const std::string sha256 = hash_.FinishRaw();
  const Entry entry{.key = key_, .size_bytes = hash_.size_bytes(), .job_id = job_id_, .checksum = ChecksumOf(sha256)};
  if (!entry.Matches(sha256)) return absl::InvalidArgumentError("the bytes do not have the SHA-256 in the path");
  RETURN_IF_ERROR(Flush());
  if (twin_) {
    if (twin_->first.row.entry.size_bytes == entry.size_bytes && store_.Confirm(twin_->first)) return absl::OkStatus();
    RETURN_IF_ERROR(LeaveTwin());
  }
  file_.Close();
  store_.Commit(std::exchange(slot_, SlotTable::kNoSlot), entry);
  return absl::OkStatus();
}

absl::Status CacheUpload::Flush() {
  if (twin_ && ReadAt(twin_->second, repeated_bytes_, std::ssize(gathered_)).value_or("") == gathered_) {
    repeated_bytes_ += std::ssize(gathered_);
  } else {
    if (twin_) RETURN_IF_ERROR(LeaveTwin());
    RETURN_IF_ERROR(Store(gathered_));
  }
  gathered_.clear();
  return absl::OkStatus();
}

// The bytes that were only compared are no longer at hand, so they are copied from the twin.
absl::Status CacheUpload::LeaveTwin() {
  const Fd twin = std::move(twin_->second);  // NOLINT(bugprone-unchecked-optional-access): both callers check.
  twin_.reset();
  do {
    const int64_t wanted = std::min<int64_t>(kLargeGatherBytes, repeated_bytes_ - stored_bytes_);
    ASSIGN_OR_RETURN(const std::string piece, ReadAt(twin, stored_bytes_, wanted));
    if (std::ssize(piece) != wanted) return absl::InternalError("a file of the cache was cut short; send it again");
    RETURN_IF_ERROR(Store(piece));
  } while (stored_bytes_ < repeated_bytes_);
  return absl::OkStatus();
}

absl::Status CacheUpload::Store(absl::string_view bytes) {
  RETURN_IF_ERROR(store_.CheckDisk());
  stored_bytes_ += std::ssize(bytes);
  RETURN_IF_ERROR(Reserve(stored_bytes_, IoMode::kBlocking));
  if (!file_.valid()) {
    ASSIGN_OR_RETURN(file_, store_.Create(slot_));
  }
  // Whatever stops the write, what the sender needs to know is that the disk takes no more.
  const absl::Status written = WriteAll(file_, bytes);
  return written.ok() ? written : absl::ResourceExhaustedError(written.message());
}

}  // namespace wheelfarm
