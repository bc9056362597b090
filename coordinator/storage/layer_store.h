#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "coordinator/db/database.h"
#include "coordinator/storage/blob_store.h"
#include "wheelfarm/v1/toolchain.pb.h"

namespace wheelfarm {

// What workers have prepared or downloaded, by key. Several keys may share a file. Thread-safe.
class LayerStore {
 public:
  using Layers = std::map<std::string, v1::StoredLayer>;

  struct Limits {
    int64_t max_bytes = 0;
    absl::Duration max_unused;
  };

  // `on_change` gets the toolchain layers and sources that have a file: at once, and after each change of them.
  static absl::StatusOr<std::unique_ptr<LayerStore>> Open(const fs::path& directory, Database& database, Clock clock,
                                                          Limits limits, std::function<void(Layers)> on_change);

  // Uploads go here before they are kept.
  const BlobStore& files() const { return files_; }

  // INVALID_ARGUMENT, with nothing changed, if one is malformed or its file was not uploaded.
  absl::Status Keep(std::vector<v1::StoredLayer> layers, int64_t job_id);

  // Those that are known, in the keys' order. It counts as a use.
  absl::StatusOr<std::vector<v1::StoredLayer>> Find(const std::vector<std::string>& keys);

  // NOT_FOUND, perhaps after most of it, if the file is missing or damaged. Its layers are then evicted.
  absl::Status Send(const std::string& sha256, ByteSink sink);

  // Evicts the layers that have this file.
  absl::Status Forget(const std::string& sha256);

  // As ListLayers gives them.
  std::vector<v1::StoredLayer> List();

  // Returns how many layers the job had stored.
  absl::StatusOr<int64_t> Purge(int64_t job_id);

  // Evicts by age, and then by size, the least recently used first. What was used in the last hour stays even over the
  // size limit, since an attempt may be about to download it. Call it now and then, from one thread.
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

  // All of these need `mutex_`.
  absl::Status Commit(const std::vector<v1::StoredLayer>& changed, const std::vector<std::string>& removed = {});
  absl::Status Drop(absl::FunctionRef<bool(const v1::StoredLayer&)> is_chosen, bool keep_pins);
  void Announce() const;
  void RemoveUnnamedFiles();

  const fs::path directory_;
  const BlobStore files_;
  Database& database_;
  const Clock clock_;
  const Limits limits_;
  const std::function<void(Layers)> on_change_;
  std::mutex mutex_;
  Layers layers_;
};

}  // namespace wheelfarm
