#include "worker/relay/held_uploads.h"

#include <unistd.h>

#include <algorithm>

namespace wheelfarm {
namespace {

constexpr int64_t kBlockBytes = 4096;
constexpr int64_t kGibibyte = 1 << 30;
constexpr absl::Duration kGlance = absl::Milliseconds(250);

}  // namespace

HeldUploads::Limits HeldUploads::Limits::ForDiskOf(const fs::path& directory) {
  std::error_code error;
  const auto capacity = static_cast<int64_t>(fs::space(directory, error).capacity);
  return {.min_free_bytes = std::clamp(capacity / 10, kGibibyte, 8 * kGibibyte)};
}

HeldUploads::HeldUploads(fs::path directory, Limits limits)
    : directory_(std::move(directory)), limits_(limits), watcher_([this] { WatchDisk(); }) {}

HeldUploads::~HeldUploads() {
  ending_.Cancel();
  watcher_.join();
  RemoveTree(directory_).IgnoreError();
}

void HeldUploads::Add(SpooledBody body) {
  const std::lock_guard lock(mutex_);
  Place place{next_number_++, body.key(), (body.size_bytes() / kBlockBytes + 1) * kBlockBytes};
  if (!place.key.is_result && file_hashes_.contains(place.key.hash)) return;
  const bool fits = counts_.waiting < limits_.max_uploads && disk_bytes_ + place.disk_bytes <= limits_.max_bytes;
  if (!fits || MissingBytes() > 0 || !MakeDirectories(directory_).ok() ||
      !std::move(body).SaveAs(PathOf(place.number))) {
    ++counts_.dropped;
    return;
  }
  if (!place.key.is_result) file_hashes_.insert(place.key.hash);
  disk_bytes_ += place.disk_bytes;
  ++counts_.waiting;
  places_.push_back(std::move(place));
}

std::optional<HeldUploads::Upload> HeldUploads::Oldest() {
  const std::lock_guard lock(mutex_);
  for (; !places_.empty(); places_.pop_front()) {
    Place& place = places_.front();
    if (std::optional<SpooledBody> body = SpooledBody::FromSaved(place.key, PathOf(place.number))) {
      return Upload{place.number, ++place.tries, *std::move(body)};
    }
    Forget(place, /*is_delivered=*/false);
  }
  return std::nullopt;
}

void HeldUploads::Remove(int64_t number, bool is_delivered) {
  const std::lock_guard lock(mutex_);
  if (places_.empty() || places_.front().number != number) return;
  Forget(places_.front(), is_delivered);
  places_.pop_front();
}

HeldUploads::Counts HeldUploads::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

void HeldUploads::Forget(const Place& place, bool is_delivered) {
  unlink(PathOf(place.number).c_str());
  if (!place.key.is_result) file_hashes_.erase(place.key.hash);
  disk_bytes_ -= place.disk_bytes;
  --counts_.waiting;
  ++(is_delivered ? counts_.delivered : counts_.dropped);
}

int64_t HeldUploads::MissingBytes() const {
  std::error_code error;
  const fs::space_info space = fs::space(directory_.parent_path(), error);
  return error ? 0 : limits_.min_free_bytes - static_cast<int64_t>(space.available);
}

// A build goes on growing after its uploads were taken.
void HeldUploads::WatchDisk() {
  while (!ending_.Wait(kGlance)) {
    const std::lock_guard lock(mutex_);
    if (places_.empty()) continue;
    for (int64_t missing = MissingBytes(); missing > 0 && !places_.empty(); places_.pop_back()) {
      missing -= places_.back().disk_bytes;
      Forget(places_.back(), /*is_delivered=*/false);
    }
  }
}

}  // namespace wheelfarm
