// The capabilities, action cache, content-addressable store and ByteStream of the Remote Execution API.
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <deque>
#include <set>

#include "common/reapi/byte_stream.h"
#include "common/reapi/protocol.h"
#include "coordinator/rpc/methods.h"
#include "coordinator/rpc/service.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxTreeDirectories = 200'000;

absl::Status BatchTooLargeError() {
  return absl::InvalidArgumentError(
      absl::StrCat("a batch may have ", kMaxBatchBytes, " bytes of blobs; split it, or use ByteStream"));
}

absl::StatusOr<bazel::ServerCapabilities> GetCapabilities(const CacheView& cache,
                                                          const bazel::GetCapabilitiesRequest&) {
  return ReapiCapabilities(/*can_execute=*/!cache.grant().attempt_id.empty());
}

absl::StatusOr<bazel::ActionResult> GetActionResult(const CacheView& cache,
                                                    const bazel::GetActionResultRequest& request) {
  return cache.GetResult(request.action_digest());
}

absl::StatusOr<bazel::ActionResult> UpdateActionResult(const CacheView& cache,
                                                       const bazel::UpdateActionResultRequest& request) {
  if (!request.has_action_result()) return absl::InvalidArgumentError("the request has no action_result");
  RETURN_IF_ERROR(cache.PutResult(request.action_digest(), request.action_result()));
  return request.action_result();
}

absl::StatusOr<bazel::FindMissingBlobsResponse> FindMissingBlobs(const CacheView& cache,
                                                                 const bazel::FindMissingBlobsRequest& request) {
  bazel::FindMissingBlobsResponse response;
  for (const bazel::Digest& digest : request.blob_digests()) {
    const absl::Status found = cache.RequireBlob(digest);
    if (absl::IsInvalidArgument(found)) return found;
    if (!found.ok()) *response.add_missing_blob_digests() = digest;
  }
  return response;
}

absl::StatusOr<bazel::BatchUpdateBlobsResponse> BatchUpdateBlobs(const CacheView& cache,
                                                                 const bazel::BatchUpdateBlobsRequest& request) {
  int64_t total_bytes = 0;
  for (const auto& blob : request.requests()) total_bytes += std::ssize(blob.data());
  if (total_bytes > kMaxBatchBytes) return BatchTooLargeError();
  bazel::BatchUpdateBlobsResponse response;
  for (const auto& blob : request.requests()) {
    bazel::BatchUpdateBlobsResponse::Response& outcome = *response.add_responses();
    *outcome.mutable_digest() = blob.digest();
    *outcome.mutable_status() =
        ToStatusMessage(blob.compressor() == 0 ? cache.WriteBlob(blob.digest(), blob.data())
                                               : absl::InvalidArgumentError("the farm takes no compressed blobs"));
  }
  return response;
}

absl::StatusOr<bazel::BatchReadBlobsResponse> BatchReadBlobs(const CacheView& cache,
                                                             const bazel::BatchReadBlobsRequest& request) {
  int64_t total_bytes = 0;
  for (const bazel::Digest& digest : request.digests())
    total_bytes += std::clamp<int64_t>(digest.size_bytes(), 0, kMaxBatchBytes + 1);
  if (total_bytes > kMaxBatchBytes) return BatchTooLargeError();
  bazel::BatchReadBlobsResponse response;
  for (const bazel::Digest& digest : request.digests()) {
    bazel::BatchReadBlobsResponse::Response& outcome = *response.add_responses();
    *outcome.mutable_digest() = digest;
    absl::StatusOr<std::string> bytes = cache.ReadBlob(digest, kMaxBatchBytes);
    *outcome.mutable_status() = ToStatusMessage(bytes.status());
    if (bytes.ok()) outcome.set_data(*std::move(bytes));
  }
  return response;
}

// A page's token is the number of directories before it, in breadth-first order.
absl::Status GetTree(const CallContext& call, const CacheView& cache, const bazel::GetTreeRequest& request) {
  std::size_t first = 0;
  if (!request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &first))
    return absl::InvalidArgumentError("page_token is not from an earlier response");
  RETURN_IF_ERROR(cache.RequireBlob(request.root_digest()));
  std::set<std::string> seen = {request.root_digest().hash()};
  bazel::GetTreeResponse page;
  int64_t page_bytes = 0;
  std::size_t index = 0;
  for (std::deque waiting = {request.root_digest()}; !waiting.empty(); waiting.pop_front()) {
    absl::StatusOr<std::string> bytes = cache.ReadBlob(waiting.front(), kMaxBatchBytes);
    if (absl::IsNotFound(bytes.status())) continue;  // The specification asks for the parts that are present.
    RETURN_IF_ERROR(bytes.status());
    bazel::Directory directory;
    const grpc::Slice slice(*bytes);
    RETURN_IF_ERROR(ParseWithin(kMaxBatchBytes, grpc::ByteBuffer(&slice, 1), directory));
    for (const bazel::Directory::Subdirectory& child : directory.directories()) {
      RETURN_IF_ERROR(CheckDigest(child.digest()));
      if (seen.insert(child.digest().hash()).second) waiting.push_back(child.digest());
    }
    if (seen.size() > kMaxTreeDirectories)
      return absl::InvalidArgumentError(absl::StrCat("a tree may have ", kMaxTreeDirectories, " directories"));
    if (index++ < first) continue;
    if (page_bytes + std::ssize(*bytes) > kMaxBatchBytes ||
        (request.page_size() > 0 && page.directories_size() == request.page_size())) {
      page.set_next_page_token(std::to_string(index - 1));
      RETURN_IF_ERROR(call.Send(std::exchange(page, {})));
      page_bytes = 0;
    }
    page_bytes += std::ssize(*bytes);
    page.add_directories(*std::move(bytes));
  }
  return call.Reply(page);
}

absl::Status ReadByteStream(const CallContext& call, const ReapiAccess& access, const bazel::ReadRequest& request) {
  ASSIGN_OR_RETURN(const BlobResource resource, BlobResource::ParseDownload(request.resource_name()));
  ASSIGN_OR_RETURN(const CacheView cache, access.Open(call, resource.instance_name));
  ASSIGN_OR_RETURN(const CachedBytes blob, cache.OpenBlob(resource.digest));
  const auto read = [&](int64_t offset, int64_t count) {
    return blob.file.valid() ? ReadAt(blob.file, offset, count) : blob.bytes.substr(offset, count);
  };
  return SendBlobRange(request, resource.digest.size_bytes(), read,
                       [&](const auto& piece) { return call.Send(piece); });
}

absl::Status WriteByteStream(const CallContext& call, const ReapiAccess& access, const bazel::WriteRequest& first) {
  ASSIGN_OR_RETURN(const BlobResource resource, BlobResource::ParseUpload(first.resource_name()));
  ASSIGN_OR_RETURN(const CacheView cache, access.Open(call, resource.instance_name));
  ASSIGN_OR_RETURN(const std::unique_ptr<CacheUpload> upload, cache.StartWritingBlob(resource.digest));
  RETURN_IF_ERROR(ReceiveBlobData(
      first, resource.digest.size_bytes(), [&](bazel::WriteRequest& next) { return call.Receive(next); },
      [&](absl::string_view piece) { return upload->Write(piece); }));
  RETURN_IF_ERROR(upload->Finish());
  bazel::WriteResponse response;
  response.set_committed_size(resource.digest.size_bytes());
  return call.Reply(response);
}

absl::Status QueryWriteStatus(const CallContext& call, const ReapiAccess& access,
                              const bazel::QueryWriteStatusRequest& request) {
  ASSIGN_OR_RETURN(const BlobResource resource, BlobResource::ParseUpload(request.resource_name()));
  ASSIGN_OR_RETURN(const CacheView cache, access.Open(call, resource.instance_name));
  bazel::QueryWriteStatusResponse response;
  response.set_complete(cache.RequireBlob(resource.digest).ok());
  response.set_committed_size(response.complete() ? resource.digest.size_bytes() : 0);
  return call.Reply(response);
}

template <typename Request, typename Response>
void AddCacheMethod(Service& service, const ReapiAccess& access, const char* path,
                    absl::StatusOr<Response> (*handler)(const CacheView&, const Request&)) {
  service.AddStream<Request>({.name = path, .max_bytes = kMaxReapiMessageBytes},
                             [access, handler](const CallContext& call, const Request& request) {
                               ASSIGN_OR_RETURN(const CacheView cache, access.Open(call, request.instance_name()));
                               return call.Reply(handler(cache, request));
                             });
}

template <typename Request>
void AddByteStreamMethod(Service& service, const ReapiAccess& access, const char* path,
                         absl::Status (*handler)(const CallContext&, const ReapiAccess&, const Request&)) {
  service.AddStream<Request>(
      {.name = path, .max_bytes = kMaxReapiMessageBytes},
      [access, handler](const CallContext& call, const Request& request) { return handler(call, access, request); });
}

}  // namespace

void AddReapiCacheMethods(Service& service, const ReapiAccess& access) {
  service.IdentifyWith([access](absl::string_view authorization) { return access.Identify(authorization); });
  AddCacheMethod(service, access, reapi::kGetCapabilities, GetCapabilities);
  AddCacheMethod(service, access, reapi::kGetActionResult, GetActionResult);
  AddCacheMethod(service, access, reapi::kUpdateActionResult, UpdateActionResult);
  AddCacheMethod(service, access, reapi::kFindMissingBlobs, FindMissingBlobs);
  AddCacheMethod(service, access, reapi::kBatchUpdateBlobs, BatchUpdateBlobs);
  AddCacheMethod(service, access, reapi::kBatchReadBlobs, BatchReadBlobs);
  AddByteStreamMethod(service, access, reapi::kRead, ReadByteStream);
  AddByteStreamMethod(service, access, reapi::kWrite, WriteByteStream);
  AddByteStreamMethod(service, access, reapi::kQueryWriteStatus, QueryWriteStatus);
  service.AddStream<bazel::GetTreeRequest>(
      {reapi::kGetTree}, [access](const CallContext& call, const bazel::GetTreeRequest& request) {
        ASSIGN_OR_RETURN(const CacheView cache, access.Open(call, request.instance_name()));
        return GetTree(call, cache, request);
      });
}

}  // namespace wheelfarm
