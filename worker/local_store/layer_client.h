// Moves layers between the farm, the local store and a task's input directory.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "common/spec/cache_keys.h"
#include "common/spec/identity.h"
#include "worker/local_store/local_store.h"
#include "worker/task/task.h"

namespace wheelfarm {

struct LayerUpload {
  v1::StoredLayer layer;
  // The layer's file. It is empty if the farm has that file already.
  fs::path file;
};

// The farm's store of files, as far as one task may use it. Implementations do their own retrying.
class RemoteStore {
 public:
  virtual ~RemoteStore() = default;

  // Returns the layers that are stored under any of `keys`, in the keys' order.
  virtual absl::StatusOr<std::vector<v1::StoredLayer>> FindLayers(const std::vector<std::string>& keys) = 0;
  // Returns NOT_FOUND if the farm no longer has an intact copy.
  virtual absl::Status DownloadLayer(const std::string& sha256, const fs::path& path) = 0;
  // Downloads a tree, patch or wheel that belongs to the task.
  virtual absl::Status DownloadSource(const std::string& sha256, const fs::path& path) = 0;
  virtual absl::Status StoreLayers(const std::vector<LayerUpload>& uploads) = 0;
};

// Gets one task's files from a RemoteStore by way of the local store, and publishes what the task downloaded.
class LayerClient {
 public:
  // `max_file_mb` limits each file that is taken from a sandbox.
  LayerClient(RemoteStore& remote, const LocalStore& store, fs::path input_directory, int64_t max_file_mb,
              const TaskControl& task)
      : remote_(remote), store_(store), input_(std::move(input_directory)), max_file_mb_(max_file_mb), task_(task) {}

  RemoteStore& remote() const { return remote_; }
  const LocalStore& store() const { return store_; }
  int64_t max_file_mb() const { return max_file_mb_; }
  fs::path InputPath(const std::string& sha256) const { return input_ / sha256; }

  // These put a file at its InputPath, and download it only if the local store lacks it.
  absl::Status AddLayerToInput(const std::string& sha256) const;
  absl::Status AddSourceToInput(const std::string& sha256) const;

  // Copies a sandbox's file into the local store, as LocalStore::Import does.
  absl::StatusOr<LocalStore::Item> Import(const fs::path& path, const std::string& sha256 = "") const {
    return store_.Import(path, sha256, max_file_mb_, task_.stop);
  }

  // Stores layers on the farm for later builds. A build does not depend on that, so a failure is only logged.
  void Publish(const std::vector<LayerUpload>& uploads) const;

  // Returns the layer under a build's own key, or else under its related key, and puts its file into the input.
  absl::StatusOr<std::optional<v1::StoredLayer>> FetchArchive(const DownloadCacheKeys& keys) const;

  // Publishes a layer from FetchArchive under the build's own key, since another build may replace the related one.
  void PublishUnderOwnKey(const DownloadCacheKeys& keys, v1::StoredLayer layer) const;

  // Publishes an archive that a sandbox wrote, under each key that the build of `spec` may write.
  void PublishArchive(const v1::Spec& spec, const DownloadCacheKeys& keys, v1::StoredLayer layer,
                      const fs::path& archive) const;

 private:
  using Downloader = absl::Status (RemoteStore::*)(const std::string&, const fs::path&);
  absl::Status AddToInput(const std::string& sha256, Downloader download) const;
  void LogIfNotPublished(const absl::Status& status) const;

  RemoteStore& remote_;
  const LocalStore& store_;
  const fs::path input_;
  const int64_t max_file_mb_;
  const TaskControl task_;
};

}  // namespace wheelfarm
