#include "worker/execution_relay/cache_methods.h"

#include <absl/algorithm/container.h>

#include "common/base/backoff.h"
#include "common/base/clock.h"
#include "common/base/status.h"
#include "common/reapi/byte_stream.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kFindMissingTimeout = absl::Seconds(5);
constexpr Backoff kFindMissingBackoff{.first = absl::Seconds(2), .factor = 4, .max = absl::Minutes(1)};
constexpr std::size_t kMaxKnownBlobs = 300'000;

absl::Status RelayMissError() { return absl::NotFoundError("not in the cache"); }

absl::StatusOr<std::string> ReadBody(const SpooledBody& body, int64_t offset, int64_t count) {
  std::string bytes(count, '\0');
  if (body.ReadAt(offset, bytes.data(), bytes.size()) != count) return RelayMissError();
  return bytes;
}

}  // namespace

absl::Status RelayedCacheMethods::GetActionResult(SandboxCall& call, const bazel::GetActionResultRequest& request) {
  RETURN_IF_ERROR(CheckDigest(request.action_digest()));
  const std::optional<SpooledBody> body =
      cache_.Get({.is_result = true, .hash = request.action_digest().hash()}, temp_directory_);
  if (!body) return RelayMissError();
  ASSIGN_OR_RETURN(const std::string bytes, ReadBody(*body, 0, body->size_bytes()));
  bazel::ActionResult result;
  return result.ParseFromString(bytes) ? call.Send(result) : RelayMissError();
}

absl::Status RelayedCacheMethods::UpdateActionResult(SandboxCall& call,
                                                     const bazel::UpdateActionResultRequest& request) {
  RETURN_IF_ERROR(CheckDigest(request.action_digest()));
  SpooledBody body({.is_result = true, .hash = request.action_digest().hash()}, temp_directory_);
  body.Append(request.action_result().SerializeAsString());
  cache_.Put(std::move(body));
  return call.Send(request.action_result());
}

// While the coordinator is away, each blob that is not known counts as missing, so that Bazel's uploads are spooled.
absl::Status RelayedCacheMethods::FindMissingBlobs(SandboxCall& call, const bazel::FindMissingBlobsRequest& request) {
  for (const bazel::Digest& digest : request.blob_digests()) RETURN_IF_ERROR(CheckDigest(digest));
  std::vector<bazel::Digest> missing;
  mutex_.Lock();
  absl::c_copy_if(request.blob_digests(), std::back_inserter(missing),
                  [&](const bazel::Digest& digest)
                      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !known_blobs_.contains(digest.hash()); });
  const bool is_paused = SteadyNow() < pause_end_;
  mutex_.Unlock();
  if (!is_paused && !missing.empty()) {
    absl::StatusOr<std::vector<bazel::Digest>> answer =
        coordinator_.FindMissingBlobs(missing, kFindMissingTimeout, stop_);
    const MutexLock lock(mutex_);
    if (answer.ok()) {
      for (const bazel::Digest& digest : missing) Remember(digest);
      missing = *std::move(answer);
      for (const bazel::Digest& digest : missing) known_blobs_.erase(digest.hash());
      failures_ = 0;
    } else if (const absl::Time now = SteadyNow(); now >= pause_end_) {
      pause_end_ = now + kFindMissingBackoff.After(++failures_);
    }
  }
  bazel::FindMissingBlobsResponse response;
  response.mutable_missing_blob_digests()->Assign(missing.begin(), missing.end());
  return call.Send(response);
}

void RelayedCacheMethods::Remember(const bazel::Digest& digest) {
  if (known_blobs_.size() < kMaxKnownBlobs) known_blobs_.insert(digest.hash());
}

void RelayedCacheMethods::ForgetKnownBlobs() {
  const MutexLock lock(mutex_);
  known_blobs_.clear();
}

absl::Status RelayedCacheMethods::Read(SandboxCall& call, const bazel::ReadRequest& request) {
  ASSIGN_OR_RETURN(const BlobResource resource, BlobResource::ParseDownload(request.resource_name()));
  const std::optional<SpooledBody> body = cache_.Get({.hash = resource.digest.hash()}, temp_directory_);
  if (!body || body->size_bytes() != resource.digest.size_bytes()) {
    ForgetKnownBlobs();
    return RelayMissError();
  }
  return SendBlobRange(
      request, body->size_bytes(), [&](int64_t offset, int64_t count) { return ReadBody(*body, offset, count); },
      [&](const bazel::ReadResponse& piece) { return call.Send(piece); });
}

absl::Status RelayedCacheMethods::Write(SandboxCall& call, const bazel::WriteRequest& first) {
  ASSIGN_OR_RETURN(const BlobResource resource, BlobResource::ParseUpload(first.resource_name()));
  SpooledBody body({.hash = resource.digest.hash()}, temp_directory_);
  const auto append = [&](absl::string_view piece) {
    body.Append(piece);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ReceiveBlobData(
      first, resource.digest.size_bytes(), [&](bazel::WriteRequest& next) { return call.Receive(next); }, append));
  cache_.Put(std::move(body));
  mutex_.Lock();
  Remember(resource.digest);
  mutex_.Unlock();
  bazel::WriteResponse response;
  response.set_committed_size(resource.digest.size_bytes());
  return call.Send(response);
}

}  // namespace wheelfarm
