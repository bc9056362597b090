#include "coordinator/cache/upload.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <atomic>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

// Large writes cost far less for each byte, but thousands of uploads cannot all have a large buffer.
constexpr std::size_t kLargeBufferBytes = 256 << 10;
constexpr std::size_t kSmallBufferBytes = 8 << 10;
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
      buffer_capacity_(uploads_in_progress++ < kMaxLargeBuffers ? kLargeBufferBytes : kSmallBufferBytes) {
  buffer_.reserve(expected_bytes > 0 ? std::min<std::size_t>(expected_bytes, buffer_capacity_) : 0);
  if (key.kind == EntryKey::Kind::kCas) existing_ = store.OpenUnverified(key);
}

CacheUpload::~CacheUpload() {
  --uploads_in_progress;
  file_.Close();
  if (slot_ != SlotTable::kNoSlot) store_.Discard(slot_);
}

absl::Status CacheUpload::ReserveSpace(std::size_t bytes, IoMode mode) {
  const int64_t total = std::max(hash_.size_bytes() + static_cast<int64_t>(bytes), expected_bytes_);
  return existing_ || total > max_bytes_ ? absl::OkStatus() : Reserve(total, mode);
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
    if (buffer_.size() == buffer_capacity_) RETURN_IF_ERROR(Flush());
    const absl::string_view part = bytes.substr(0, buffer_capacity_ - buffer_.size());
    buffer_.append(part.data(), part.size());
    bytes.remove_prefix(part.size());
  }
  return absl::OkStatus();
}

absl::Status CacheUpload::Finish() {
  const std::string sha256 = hash_.FinishRaw();
  const CacheEntry entry{
      .key = key_, .size_bytes = hash_.size_bytes(), .job_id = job_id_, .checksum = CacheEntry::ChecksumOf(sha256)};
  if (!entry.Matches(sha256)) return absl::InvalidArgumentError("the bytes do not have the SHA-256 in the path");
  RETURN_IF_ERROR(Flush());
  if (existing_) {
    if (existing_->handle.row.entry.size_bytes == entry.size_bytes && store_.MarkVerified(existing_->handle))
      return absl::OkStatus();
    RETURN_IF_ERROR(CopyMatchedBytes());
  }
  file_.Close();
  store_.Commit(std::exchange(slot_, SlotTable::kNoSlot), entry);
  return absl::OkStatus();
}

absl::Status CacheUpload::Flush() {
  if (existing_ && ReadAt(existing_->file, matched_bytes_, std::ssize(buffer_)).value_or("") == buffer_) {
    matched_bytes_ += std::ssize(buffer_);
  } else {
    if (existing_) RETURN_IF_ERROR(CopyMatchedBytes());
    RETURN_IF_ERROR(WriteToSlot(buffer_));
  }
  buffer_.clear();
  return absl::OkStatus();
}

// The bytes that were only compared are no longer in memory, so they are copied from the existing entry.
absl::Status CacheUpload::CopyMatchedBytes() {
  const Fd existing = std::move(existing_->file);  // NOLINT(bugprone-unchecked-optional-access): both callers check.
  existing_.reset();
  do {
    const int64_t piece_bytes = std::min<int64_t>(kLargeBufferBytes, matched_bytes_ - stored_bytes_);
    ASSIGN_OR_RETURN(const std::string piece, ReadAt(existing, stored_bytes_, piece_bytes));
    if (std::ssize(piece) != piece_bytes)
      return absl::InternalError("a file of the cache was cut short; send it again");
    RETURN_IF_ERROR(WriteToSlot(piece));
  } while (stored_bytes_ < matched_bytes_);
  return absl::OkStatus();
}

absl::Status CacheUpload::WriteToSlot(absl::string_view bytes) {
  RETURN_IF_ERROR(store_.CheckDisk());
  stored_bytes_ += std::ssize(bytes);
  RETURN_IF_ERROR(Reserve(stored_bytes_, IoMode::kBlocking));
  if (!file_.valid()) {
    ASSIGN_OR_RETURN(file_, store_.Create(slot_));
  }
  // Whatever made the write fail, the sender should treat the disk as full.
  const absl::Status written = WriteAll(file_, bytes);
  return written.ok() ? written : absl::ResourceExhaustedError(written.message());
}

}  // namespace wheelfarm
