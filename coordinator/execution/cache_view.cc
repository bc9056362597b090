#include "coordinator/execution/cache_view.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/reapi/protocol.h"

namespace wheelfarm {

absl::Status CacheView::RequireBlob(const bazel::Digest& digest) const {
  RETURN_IF_ERROR(CheckDigest(digest));
  return cache_.RequireFile(digest.hash(), digest.size_bytes());
}

absl::StatusOr<CachedBytes> CacheView::OpenBlob(const bazel::Digest& digest) const {
  RETURN_IF_ERROR(CheckDigest(digest));
  ASSIGN_OR_RETURN(CachedBytes blob, cache_.Get(grant_, {.hash = digest.hash()}));
  const int64_t size_bytes = blob.file.valid() ? FileSize(blob.file).value_or(-1) : std::ssize(blob.bytes);
  if (size_bytes != digest.size_bytes()) return absl::NotFoundError("the blob with that hash has another size");
  return blob;
}

absl::StatusOr<std::string> CacheView::ReadBlob(const bazel::Digest& digest, int64_t max_bytes) const {
  if (digest.size_bytes() > max_bytes)
    return absl::InvalidArgumentError(absl::StrCat("the blob is over the limit of ", max_bytes >> 10, " KiB"));
  ASSIGN_OR_RETURN(CachedBytes blob, OpenBlob(digest));
  return blob.file.valid() ? ReadAt(blob.file, 0, digest.size_bytes()) : std::move(blob.bytes);
}

absl::StatusOr<std::unique_ptr<CacheUpload>> CacheView::StartWritingBlob(const bazel::Digest& digest) const {
  RETURN_IF_ERROR(CheckDigest(digest));
  return cache_.StartPut(grant_, {.hash = digest.hash()}, digest.size_bytes());
}

absl::Status CacheView::WriteBlob(const bazel::Digest& digest, absl::string_view bytes) const {
  if (std::ssize(bytes) != digest.size_bytes()) return absl::InvalidArgumentError("the data has not its digest's size");
  ASSIGN_OR_RETURN(const std::unique_ptr<CacheUpload> upload, StartWritingBlob(digest));
  RETURN_IF_ERROR(upload->Write(bytes));
  return upload->Finish();
}

absl::StatusOr<bazel::ActionResult> CacheView::GetResult(const bazel::Digest& action) const {
  RETURN_IF_ERROR(CheckDigest(action));
  ASSIGN_OR_RETURN(const CachedBytes stored, cache_.Get(grant_, {.is_result = true, .hash = action.hash()}));
  bazel::ActionResult result;
  // The cache's own check has read the file to its end.
  const absl::StatusOr<std::string> bytes =
      stored.file.valid() ? ReadAt(stored.file, 0, FileSize(stored.file).value_or(0)) : stored.bytes;
  if (!bytes.ok() || !result.ParseFromString(*bytes)) return absl::NotFoundError("the stored result is unreadable");
  return result;
}

absl::Status CacheView::PutResult(const bazel::Digest& action, const bazel::ActionResult& result) const {
  RETURN_IF_ERROR(CheckDigest(action));
  const std::string bytes = result.SerializeAsString();
  const std::unique_ptr<CacheUpload> upload =
      cache_.StartPut(grant_, {.is_result = true, .hash = action.hash()}, std::ssize(bytes));
  RETURN_IF_ERROR(upload->Write(bytes));
  return upload->Finish();
}

}  // namespace wheelfarm
