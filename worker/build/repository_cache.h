#pragma once

#include <absl/status/status.h>

#include <optional>
#include <set>
#include <string>

#include "common/spec/cache_keys.h"
#include "common/spec/identity.h"
#include "worker/local_store/layer_client.h"
#include "worker/steps/step_sandbox.h"

namespace wheelfarm {

// Fills a build's Bazel repository cache with the downloads of earlier builds, and saves its own for later ones.
//
// Each build has its own cache, made of links to read-only files. A file is saved from it only if it matches its
// digest. Downloads that bypass the cache cannot be checked, so they are saved under the build's own key.
class RepositoryCache {
 public:
  RepositoryCache(const v1::Spec& spec, const ResolvedToolchain& resolved, StepSandbox& sandbox,
                  const LayerClient& layers, TaskLog& log);

  // Call this before the sandbox runs any of the job's code.
  absl::Status Restore();

  // Call this after the fetch step. If that step failed, the files that did arrive are saved only on this worker.
  absl::Status Save(bool fetched);

 private:
  absl::Status FetchListedDownloads();
  absl::Status AddEntry(const v1::StoredLayer::Download& download) const;
  std::set<std::string> ImportNewDownloads() const;
  absl::Status PublishDownloads(const std::set<std::string>& used, v1::StoredLayer& record) const;

  const v1::Spec& spec_;
  StepSandbox& sandbox_;
  const LayerClient& layers_;
  TaskLog& log_;
  // The host's directory of the cache's entries.
  const fs::path entries_;
  const bool has_fetch_log_;
  const DownloadCacheKeys keys_;
  std::optional<v1::StoredLayer> restored_;
};

}  // namespace wheelfarm
