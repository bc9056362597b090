#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/base/mutex.h"
#include "coordinator/db/database.h"
#include "coordinator/storage/blob_store.h"
#include "wheelfarm/v1/toolchain.pb.h"

namespace wheelfarm {

// The layers that workers have prepared or downloaded, by key, so that other workers can fetch them. Several keys may
// share a file. When a root that names its image by digest is evicted, its row remains without a file, so that the root
// is prepared again from the same image. It is thread-safe.
class LayerStore {
 public:
  using Layers = std::map<std::string, v1::StoredLayer>;

  struct Limits {
    int64_t max_bytes = 0;
    absl::Duration max_unused;
  };

  // `on_change` receives the toolchain and source layers that have a file, once now and again after each change of
  // them. It runs with the store's lock held, so it must not call the store.
  static absl::StatusOr<std::unique_ptr<LayerStore>> Open(const fs::path& directory, Database& database, Clock clock,
                                                          Limits limits, std::function<void(Layers)> on_change);

  // A layer's file must be uploaded to this store before the layer is added.
  const BlobStore& files() const { return files_; }

  // Adds or replaces layers for a job. Fails with INVALID_ARGUMENT, and changes nothing, if a layer is malformed or its
  // file was not uploaded.
  absl::Status Add(std::vector<v1::StoredLayer> layers, int64_t job_id);

  // Returns the layers that exist, in the order of `keys`, and marks them and their downloads as used.
  absl::StatusOr<std::vector<v1::StoredLayer>> Find(const std::vector<std::string>& keys);

  // Streams a file to `sink` and checks its digest. If the file is missing or damaged, this evicts its layers and fails
  // with NOT_FOUND, perhaps after the sink has received every byte.
  absl::Status Send(const std::string& sha256, ByteSink sink);

  // Evicts the layers that share this file.
  absl::Status EvictFile(const std::string& sha256);

  // Returns the layers for ListLayers, the most recently used first. One entry sums up all of Bazel's downloads.
  std::vector<v1::StoredLayer> List();

  // Removes the files that the job was the first to store, with every layer that shares them. Returns how many files.
  absl::StatusOr<int64_t> Purge(int64_t job_id);

  // Evicts by age and then by size, the least recently used first. A layer that was used in the last hour stays even
  // over the size limit, since an attempt may be about to download it. Call this periodically, from one thread.
  absl::Status Evict();

 private:
  LayerStore(fs::path directory, BlobStore files, Database& database, Clock clock, Limits limits,
             std::function<void(Layers)> on_change)
      : directory_(std::move(directory)),
        files_(std::move(files)),
        database_(database),
        clock_(std::move(clock)),
        limits_(limits),
        on_change_(std::move(on_change)) {}

  // Writes the changes to the database, and then to `layers_`.
  absl::Status Commit(const std::vector<v1::StoredLayer>& changed, const std::vector<std::string>& removed = {})
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Removes the matching layers and their files. Layers that share a file must all match or all not match.
  absl::Status RemoveIf(absl::FunctionRef<bool(const v1::StoredLayer&)> matches, bool retain_pins)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NotifyChange() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Removes the files of replaced layers, and uploads that never became a layer.
  void RemoveUnreferencedFiles() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const fs::path directory_;
  const BlobStore files_;
  Database& database_;
  const Clock clock_;
  const Limits limits_;
  const std::function<void(Layers)> on_change_;
  Mutex mutex_;
  Layers layers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
