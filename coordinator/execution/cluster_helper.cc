#include "coordinator/execution/cluster_helper.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_replace.h>

#include <deque>
#include <future>
#include <list>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMaxClusterMessageBytes = 1 << 20;
// These limit what is new in one action's inputs, and what is remembered of all of them.
constexpr std::size_t kMaxNewInputs = 500'000;
constexpr std::size_t kMaxRememberedDirectories = 500'000;
// Each blob of an upload may be an open file.
constexpr std::size_t kBlobsPerUpload = 200;

struct ClusterRun {
  std::string lease_id;
  CancellationToken stop;
  std::future<void> end;
};

template <typename Message>
absl::StatusOr<Message> ReadMessage(const CacheView& cache, const bazel::Digest& digest) {
  const absl::StatusOr<std::string> bytes = cache.ReadBlob(digest, kMaxClusterMessageBytes);
  if (absl::IsNotFound(bytes.status())) return MissingBlobsError({digest});
  RETURN_IF_ERROR(bytes.status());
  Message message;
  if (!message.ParseFromString(*bytes)) return absl::InvalidArgumentError(BlobName(digest) + " is malformed");
  return message;
}

}  // namespace

ClusterHelper::ClusterHelper(const ClusterConfig& config, HelperPool& pool, ActionQueue& actions, BazelCache& cache)
    : config_(config),
      pool_(pool),
      actions_(actions),
      cache_(cache),
      cluster_(config.endpoint, {config.instance_name, config.headers}) {}

v1::Worker ClusterHelper::Describe(const ClusterConfig& config) {
  v1::Worker worker;
  worker.set_id(kClusterId);
  worker.set_name(kClusterId);
  worker.mutable_machine()->set_cores(config.slots);
  worker.mutable_machine()->set_memory_mb(int64_t{config.slots} << 20);  // The cluster has its own limits.
  return worker;
}

void ClusterHelper::Run(const CancellationToken& stop) {
  std::list<ClusterRun> runs;
  while (!stop.cancelled()) {
    runs.remove_if(
        [](const ClusterRun& run) { return run.end.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
    std::map<std::string, v1::HelpAssignment> builds;
    v1::TakeActionsRequest request;
    for (const v1::HelpAssignment& build : pool_.AssignmentsFor(kClusterId)) {
      builds[build.attempt().attempt_id()] = build;
      request.add_ready_attempt_ids(build.attempt().attempt_id());
    }
    for (const ClusterRun& run : runs) request.add_lease_ids(run.lease_id);
    const v1::TakeActionsResponse response = actions_.Take(kClusterId, request, absl::Milliseconds(200));
    for (ClusterRun& run : runs) {
      if (absl::c_linear_search(response.cancelled_lease_ids(), run.lease_id)) run.stop.Cancel();
    }
    for (const v1::ActionLease& lease : response.leases()) {
      ClusterRun& run = runs.emplace_back();
      run.lease_id = lease.id();
      run.end = std::async(std::launch::async, &ClusterHelper::RunAndReport, this, lease, builds[lease.attempt_id()],
                           std::cref(run.stop));
    }
  }
  for (ClusterRun& run : runs) run.stop.Cancel();
}

void ClusterHelper::RunAndReport(const v1::ActionLease& lease, const v1::HelpAssignment& build,
                                 const CancellationToken& stop) {
  // The view is only for blobs, which belong to no namespace.
  const CacheView cache(cache_, {.job_id = build.attempt().job_id()});
  absl::StatusOr<bazel::ExecuteResponse> response = Execute(lease, build.toolchain_fingerprint(), cache, stop);
  if (absl::IsUnavailable(response.status())) {
    response = absl::UnavailableError("cannot reach the cluster at " + config_.endpoint.address.ToString() +
                                      "; check [cluster] in the coordinator's config");
  }
  v1::FinishActionRequest report;
  report.set_lease_id(lease.id());
  *report.mutable_response()->mutable_status() = ToStatusMessage(response.status());
  if (response.ok()) *report.mutable_response() = *std::move(response);
  if (!HasSucceeded(report.response()) && report.response().result().exit_code() == 0) {
    const MutexLock lock(mutex_);
    uploaded_.clear();  // The cluster may have evicted an input.
  }
  if (!stop.cancelled()) pool_.FinishAction(kClusterId, std::move(report), cache_);
}

absl::StatusOr<bazel::ExecuteResponse> ClusterHelper::Execute(const v1::ActionLease& lease,
                                                              const std::string& fingerprint, const CacheView& cache,
                                                              const CancellationToken& stop) {
  RETURN_IF_ERROR(UploadInputs(lease.action().input_root_digest(), cache, stop));
  bazel::ExecuteRequest request;
  request.set_skip_cache_lookup(true);
  ASSIGN_OR_RETURN(*request.mutable_action_digest(), UploadAction(lease.action(), fingerprint, cache, stop));
  const absl::Time start = absl::Now();
  std::string operation;
  absl::StatusOr<bazel::ExecuteResponse> response = cluster_.Execute(
      request, [&](const std::string& name, ExecutionStage) { operation = name; }, stop);
  if (stop.cancelled() && !operation.empty()) cluster_.CancelOperation(operation, CancellationToken()).IgnoreError();
  if (!response.ok() || !HasSucceeded(*response)) return response;
  if (bazel::ExecutedActionMetadata& times = *response->mutable_result()->mutable_execution_metadata();
      !times.has_execution_completed_timestamp()) {
    *times.mutable_execution_start_timestamp() = ToTimestamp(start);
    *times.mutable_execution_completed_timestamp() = ToTimestamp(absl::Now());
  }
  RETURN_IF_ERROR(DownloadOutputs(response->result(), cache, stop));
  return response;
}

absl::StatusOr<bazel::Digest> ClusterHelper::UploadAction(bazel::Action action, const std::string& fingerprint,
                                                          const CacheView& cache, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(auto command, ReadMessage<bazel::Command>(cache, action.command_digest()));
  // The build's own properties could choose another image, or ask for a network.
  action.clear_platform();
  for (const auto& [name, value] : config_.properties) {
    bazel::Platform::Property& property = *action.mutable_platform()->add_properties();
    property.set_name(name);
    property.set_value(absl::StrReplaceAll(value, {{kFingerprintPlaceholder, fingerprint}}));
  }
  // The versions of the API differ in where they look for the platform and the outputs.
  *command.mutable_platform() = action.platform();
  if (command.output_paths().empty()) *command.mutable_output_paths() = command.output_files();
  *command.mutable_output_files() = command.output_paths();
  // The cluster's own cache knows nothing of the farm's namespaces.
  action.set_do_not_cache(true);

  std::vector<ReapiClient::Upload> uploads;
  const auto add = [&](const std::string& bytes) {
    uploads.push_back({BlobDigest(bytes), bytes});
    return uploads.back().digest;
  };
  *action.mutable_command_digest() = add(command.SerializeAsString());
  bazel::Digest digest = add(action.SerializeAsString());
  RETURN_IF_ERROR(cluster_.WriteBlobs(uploads, stop));
  return digest;
}

absl::Status ClusterHelper::UploadInputs(const bazel::Digest& root, const CacheView& cache,
                                         const CancellationToken& stop) {
  const MutexLock lock(mutex_);
  if (uploaded_.size() > kMaxRememberedDirectories) uploaded_.clear();
  absl::flat_hash_set<std::string> directories;
  absl::flat_hash_set<std::string> files;
  std::vector<bazel::Digest> blobs;
  for (std::deque waiting = {root}; !waiting.empty(); waiting.pop_front()) {
    if (uploaded_.contains(waiting.front().hash()) || !directories.insert(waiting.front().hash()).second) continue;
    ASSIGN_OR_RETURN(const auto directory, ReadMessage<bazel::Directory>(cache, waiting.front()));
    blobs.push_back(waiting.front());
    for (const auto& child : directory.directories()) waiting.push_back(child.digest());
    for (const auto& file : directory.files()) {
      if (files.insert(file.digest().hash()).second) blobs.push_back(file.digest());
    }
    if (blobs.size() + waiting.size() > kMaxNewInputs)
      return absl::InvalidArgumentError("the action has too many inputs");
  }
  ASSIGN_OR_RETURN(const std::vector<bazel::Digest> missing, cluster_.FindMissingBlobs(blobs, absl::Minutes(1), stop));
  std::vector<ReapiClient::Upload> uploads;
  for (const bazel::Digest& digest : missing) {
    absl::StatusOr<CachedBytes> blob = cache.OpenBlob(digest);
    if (!blob.ok()) return MissingBlobsError({digest});
    uploads.push_back({digest, std::move(blob->bytes), std::move(blob->file)});
    if (uploads.size() == kBlobsPerUpload) RETURN_IF_ERROR(cluster_.WriteBlobs(std::exchange(uploads, {}), stop));
  }
  RETURN_IF_ERROR(cluster_.WriteBlobs(uploads, stop));
  uploaded_.merge(directories);
  return absl::OkStatus();
}

absl::Status ClusterHelper::DownloadOutputs(const bazel::ActionResult& result, const CacheView& cache,
                                            const CancellationToken& stop) {
  if (result.output_files().empty() || !result.output_directories().empty())
    return absl::UnimplementedError("the cluster returned no file, or a directory");
  std::vector<bazel::Digest> outputs = {result.stdout_digest(), result.stderr_digest()};
  for (const bazel::OutputFile& file : result.output_files()) outputs.push_back(file.digest());
  std::erase_if(outputs, [](const bazel::Digest& digest) { return digest.size_bytes() == 0; });
  std::unique_ptr<CacheUpload> upload;
  const auto store = [&](const bazel::Digest& digest, absl::string_view piece, bool is_last) -> absl::Status {
    if (upload == nullptr) {
      ASSIGN_OR_RETURN(upload, cache.StartWritingBlob(digest));
    }
    RETURN_IF_ERROR(upload->Write(piece));
    return is_last ? std::exchange(upload, nullptr)->Finish() : absl::OkStatus();
  };
  return cluster_.ReadBlobs(outputs, store, stop);
}

}  // namespace wheelfarm
