#include "worker/cache_relay/spooled_body.h"

#include <fcntl.h>
#include <unistd.h>

#include "bazel/remote_execution.pb.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxBytesInMemory = 128 << 10;

}  // namespace

std::optional<SpooledBody> SpooledBody::FromSaved(CacheKey key, const fs::path& path) {
  SpooledBody body(std::move(key), path.parent_path());
  body.saved_ = OpenFile(path, O_RDONLY).value_or(Fd());
  body.size_bytes_ = FileSize(body.saved_).value_or(-1);
  if (body.size_bytes_ < 0) return std::nullopt;
  return body;
}

bool SpooledBody::Append(absl::string_view bytes) {
  if (has_failed_) return false;
  hash_.Add(bytes);
  size_bytes_ += std::ssize(bytes);
  tail_.append(bytes.data(), bytes.size());
  has_failed_ = size_bytes() > key_.max_bytes() || (tail_.size() > kMaxBytesInMemory && !Spill());
  if (has_failed_) spilled_.reset();
  return !has_failed_;
}

void SpooledBody::Clear() {
  if (size_bytes() > 0) *this = SpooledBody(key_, temp_directory_);
}

bool SpooledBody::Spill() {
  if (!spilled_) {
    absl::StatusOr<TempFile> created = TempFile::Create(temp_directory_);
    if (!created.ok()) return false;
    spilled_ = std::make_unique<TempFile>(*std::move(created));
  }
  const bool is_written = WriteAll(file(), tail_).ok();
  tail_.clear();
  return is_written;
}

bool SpooledBody::Finish() {
  if (has_failed_ || (spilled_ && !Spill())) return false;
  if (!key_.is_result) return hash_.FinishHex() == key_.hash;
  bazel::ActionResult result;
  if (!spilled_) return !tail_.empty() && result.ParseFromString(tail_);
  return lseek(file().get(), 0, SEEK_SET) == 0 && result.ParseFromFileDescriptor(file().get());
}

ssize_t SpooledBody::ReadAt(int64_t offset, char* bytes, std::size_t max_count) const {
  if (file().valid()) return pread(file().get(), bytes, max_count, offset);
  return static_cast<ssize_t>(tail_.copy(bytes, max_count, offset));
}

HttpResponse SpooledBody::ToResponse() && {
  if (spilled_) return HttpResponse::File(std::move(*spilled_).Detach());
  return saved_.valid() ? HttpResponse::File(std::move(saved_)) : HttpResponse::Bytes(std::move(tail_));
}

bool SpooledBody::SaveAs(const fs::path& path) && {
  return Spill() && spilled_->CommitAs(path, /*durable=*/false).ok();
}

}  // namespace wheelfarm
