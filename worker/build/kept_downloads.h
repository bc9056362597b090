#pragma once

#include <absl/status/status.h>

#include <optional>
#include <set>
#include <string>

#include "common/spec/identity.h"
#include "worker/build/logged_sandbox.h"

namespace wheelfarm {

// Spares a build the downloads of earlier ones, and keeps its own for later.
//
// Each build has a repository cache of its own, made of links to read-only files. Only a file that matches its digest
// leaves it. What goes past that cache cannot be checked, so it is kept under the build's own key.
class KeptDownloads {
 public:
  KeptDownloads(const AttemptContext& context, LoggedSandbox& sandbox, const ResolvedToolchain& site);

  // Call it before the sandbox runs any code of the job's.
  absl::Status Restore();

  // Call it after the fetch step. After one that failed, the files that did arrive stay on this worker.
  absl::Status Keep(bool fetched);

 private:
  absl::Status TakeListedDownloads();
  absl::Status Offer(const v1::StoredLayer::Download& download) const;
  std::set<std::string> ShelveNewDownloads() const;
  absl::Status ShareDownloads(const std::set<std::string>& used, v1::StoredLayer& record) const;

  const AttemptContext& context_;
  LoggedSandbox& sandbox_;
  // The repository cache's entries, on the host.
  const fs::path entries_;
  const bool has_fetch_log_;
  const DownloadCacheKeys keys_;
  std::optional<v1::StoredLayer> record_;
};

}  // namespace wheelfarm
