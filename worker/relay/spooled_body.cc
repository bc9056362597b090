#include "worker/relay/spooled_body.h"

#include <unistd.h>

#include "bazel/action_result.pb.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMostBytesInMemory = 128 << 10;

}  // namespace

bool SpooledBody::Append(absl::string_view bytes) {
  if (is_lost_) return false;
  hash_.Add(bytes);
  tail_.append(bytes.data(), bytes.size());
  is_lost_ = size_bytes() > key_.most_bytes() || (tail_.size() > kMostBytesInMemory && !Spill());
  if (is_lost_) file_.Close();
  return !is_lost_;
}

void SpooledBody::Clear() {
  if (size_bytes() > 0) *this = SpooledBody(key_, spool_);
}

bool SpooledBody::Spill() {
  if (!file_.valid()) {
    absl::StatusOr<TempFile> file = TempFile::Create(spool_);
    if (!file.ok()) return false;
    file_ = std::move(*file).Detach();
  }
  const bool is_written = WriteAll(file_, tail_).ok();
  tail_.clear();
  return is_written;
}

bool SpooledBody::Finish() {
  if (is_lost_ || (file_.valid() && !Spill())) return false;
  if (!key_.is_result) return hash_.FinishHex() == key_.hash;
  bazel::ActionResult result;
  if (!file_.valid()) return !tail_.empty() && result.ParseFromString(tail_);
  return lseek(file_.get(), 0, SEEK_SET) == 0 && result.ParseFromFileDescriptor(file_.get());
}

ssize_t SpooledBody::ReadAt(int64_t offset, char* bytes, std::size_t most) const {
  if (file_.valid()) return pread(file_.get(), bytes, most, offset);
  return static_cast<ssize_t>(tail_.copy(bytes, most, offset));
}

HttpResponse SpooledBody::ToResponse() && {
  return file_.valid() ? HttpResponse::File(std::move(file_)) : HttpResponse::Bytes(std::move(tail_));
}

}  // namespace wheelfarm
