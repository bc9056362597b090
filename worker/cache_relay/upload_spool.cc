#include "worker/cache_relay/upload_spool.h"

#include <unistd.h>

#include <algorithm>

namespace wheelfarm {
namespace {

constexpr int64_t kBlockBytes = 4096;
constexpr int64_t kGibibyte = 1 << 30;
constexpr absl::Duration kPollInterval = absl::Milliseconds(250);

}  // namespace

UploadSpool::Limits UploadSpool::Limits::ForDiskOf(const fs::path& directory) {
  std::error_code error;
  const auto capacity = static_cast<int64_t>(fs::space(directory, error).capacity);
  return {.min_free_bytes = std::clamp(capacity / 10, kGibibyte, 8 * kGibibyte)};
}

UploadSpool::UploadSpool(fs::path directory, Limits limits)
    : directory_(std::move(directory)), limits_(limits), watcher_([this] { WatchDisk(); }) {}

UploadSpool::~UploadSpool() {
  shutdown_.Cancel();
  watcher_.join();
  RemoveTree(directory_).IgnoreError();
}

void UploadSpool::Add(SpooledBody body) {
  const MutexLock lock(mutex_);
  Entry entry{next_number_++, body.key(), (body.size_bytes() / kBlockBytes + 1) * kBlockBytes};
  if (!entry.key.is_result && file_hashes_.contains(entry.key.hash)) return;
  const bool fits = counts_.waiting < limits_.max_uploads && disk_bytes_ + entry.disk_bytes <= limits_.max_bytes;
  if (!fits || MissingBytes() > 0 || !MakeDirectories(directory_).ok() ||
      !std::move(body).SaveAs(PathOf(entry.number))) {
    ++counts_.dropped;
    return;
  }
  if (!entry.key.is_result) file_hashes_.insert(entry.key.hash);
  disk_bytes_ += entry.disk_bytes;
  ++counts_.waiting;
  entries_.push_back(std::move(entry));
}

std::optional<UploadSpool::Upload> UploadSpool::Oldest() {
  const MutexLock lock(mutex_);
  for (; !entries_.empty(); entries_.pop_front()) {
    Entry& entry = entries_.front();
    if (std::optional<SpooledBody> body = SpooledBody::FromSaved(entry.key, PathOf(entry.number))) {
      return Upload{entry.number, ++entry.tries, *std::move(body)};
    }
    Discard(entry, /*is_delivered=*/false);
  }
  return std::nullopt;
}

void UploadSpool::Remove(int64_t number, bool is_delivered) {
  const MutexLock lock(mutex_);
  if (entries_.empty() || entries_.front().number != number) return;
  Discard(entries_.front(), is_delivered);
  entries_.pop_front();
}

UploadSpool::Counts UploadSpool::counts() const {
  const MutexLock lock(mutex_);
  return counts_;
}

void UploadSpool::Discard(const Entry& entry, bool is_delivered) {
  unlink(PathOf(entry.number).c_str());
  if (!entry.key.is_result) file_hashes_.erase(entry.key.hash);
  disk_bytes_ -= entry.disk_bytes;
  --counts_.waiting;
  ++(is_delivered ? counts_.delivered : counts_.dropped);
}

int64_t UploadSpool::MissingBytes() const {
  std::error_code error;
  const fs::space_info space = fs::space(directory_.parent_path(), error);
  return error ? 0 : limits_.min_free_bytes - static_cast<int64_t>(space.available);
}

// A build's directory keeps growing after its uploads were accepted.
void UploadSpool::WatchDisk() {
  while (!shutdown_.Wait(kPollInterval)) {
    const MutexLock lock(mutex_);
    if (entries_.empty()) continue;
    for (int64_t missing = MissingBytes(); missing > 0 && !entries_.empty(); entries_.pop_back()) {
      missing -= entries_.back().disk_bytes;
      Discard(entries_.back(), /*is_delivered=*/false);
    }
  }
}

}  // namespace wheelfarm
