#include "common/reapi/byte_stream.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr int64_t kReadPieceBytes = 256 << 10;

absl::StatusOr<BlobResource> ParseResource(const std::string& name, const RE2& pattern, const char* form) {
  BlobResource resource;
  int64_t size_bytes = 0;
  if (!RE2::FullMatch(name, pattern, &resource.instance_name, resource.digest.mutable_hash(), &size_bytes))
    return absl::InvalidArgumentError(absl::StrCat("the resource's name must be ", form, ", with no compression"));
  resource.digest.set_size_bytes(size_bytes);
  return resource;
}

}  // namespace

absl::StatusOr<BlobResource> BlobResource::ParseDownload(const std::string& name) {
  static const RE2 kDownload(R"((?:(.*)/)?blobs/([0-9a-f]{64})/(\d{1,18}))");
  return ParseResource(name, kDownload, "[INSTANCE/]blobs/SHA256/SIZE");
}

absl::StatusOr<BlobResource> BlobResource::ParseUpload(const std::string& name) {
  static const RE2 kUpload(R"((?:(.*?)/)??uploads/[^/]+/blobs/([0-9a-f]{64})/(\d{1,18})(?:/.*)?)");
  return ParseResource(name, kUpload, "[INSTANCE/]uploads/ID/blobs/SHA256/SIZE");
}

absl::Status SendBlobRange(const bazel::ReadRequest& request, int64_t size_bytes,
                           absl::FunctionRef<absl::StatusOr<std::string>(int64_t offset, int64_t count)> read,
                           absl::FunctionRef<absl::Status(const bazel::ReadResponse&)> send) {
  int64_t offset = request.read_offset();
  if (offset < 0 || offset > size_bytes) return absl::OutOfRangeError("read_offset is outside the blob");
  if (request.read_limit() < 0) return absl::InvalidArgumentError("read_limit must not be negative");
  const bool is_limited = request.read_limit() > 0 && request.read_limit() < size_bytes - offset;
  const int64_t end = is_limited ? offset + request.read_limit() : size_bytes;
  for (bazel::ReadResponse response; offset < end; offset += kReadPieceBytes) {
    const int64_t count = std::min(kReadPieceBytes, end - offset);
    ASSIGN_OR_RETURN(*response.mutable_data(), read(offset, count));
    if (std::ssize(response.data()) != count) return absl::DataLossError("the stored blob was cut short");
    RETURN_IF_ERROR(send(response));
  }
  return absl::OkStatus();
}

absl::Status ReceiveBlobData(bazel::WriteRequest request, int64_t size_bytes,
                             absl::FunctionRef<absl::StatusOr<bool>(bazel::WriteRequest&)> receive, ByteSink sink) {
  const std::string name = request.resource_name();
  for (int64_t offset = 0;;) {
    if (request.write_offset() != offset)
      return absl::InvalidArgumentError(absl::StrCat("write_offset must be ", offset, ", the size that is committed"));
    if (!request.resource_name().empty() && request.resource_name() != name)
      return absl::InvalidArgumentError("one call writes one resource");
    offset += std::ssize(request.data());
    if (offset > size_bytes || (request.finish_write() && offset < size_bytes))
      return absl::InvalidArgumentError("the data does not have the size in the resource's name");
    RETURN_IF_ERROR(sink(request.data()));
    if (request.finish_write()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const bool has_more, receive(request));
    if (!has_more) return absl::InvalidArgumentError("the upload ended without finish_write");
  }
}

}  // namespace wheelfarm
