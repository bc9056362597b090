#include "coordinator/storage/layer_store.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/parts.h"
#include "coordinator/db/file_records.h"

namespace wheelfarm {
namespace {

// An attempt may still need a file that was used or uploaded this recently.
constexpr absl::Duration kLayerGracePeriod = absl::Hours(1);
// A layer's time of use is written no more often than this.
constexpr absl::Duration kUseTimeResolution = absl::Minutes(1);

// The scheduler needs to know only of the toolchain and source layers that have a file.
bool AffectsScheduling(const v1::StoredLayer& layer) {
  return !layer.sha256().empty() && layer.part() != layer_part::kDownload && layer.part() != layer_part::kFetched &&
         layer.part() != layer_part::kDependencies;
}

bool PinsImage(const v1::StoredLayer& layer) {
  return layer.part() == layer_part::kRoot && absl::StrContains(layer.origin(), "@sha256:");
}

bool WasUsedLater(const v1::StoredLayer& a, const v1::StoredLayer& b) {
  return FromTimestamp(a.use_time()) > FromTimestamp(b.use_time());
}

}  // namespace

absl::StatusOr<std::unique_ptr<LayerStore>> LayerStore::Open(const fs::path& directory, Database& database, Clock clock,
                                                             Limits limits, std::function<void(Layers)> on_change) {
  ASSIGN_OR_RETURN(BlobStore files, BlobStore::Open(directory));
  std::unique_ptr<LayerStore> store(
      new LayerStore(directory, std::move(files), database, std::move(clock), limits, std::move(on_change)));
  const MutexLock lock(store->mutex_);
  ASSIGN_OR_RETURN(store->layers_, database.Read(ReadLayerRows));
  store->NotifyChange();
  return store;
}

absl::Status LayerStore::Add(std::vector<v1::StoredLayer> layers, int64_t job_id) {
  const MutexLock lock(mutex_);
  std::map<std::string, int64_t> job_by_file;
  for (const auto& [key, layer] : layers_) job_by_file[layer.sha256()] = layer.job_id();
  for (v1::StoredLayer& layer : layers) {
    std::error_code error;
    layer.set_size_bytes(static_cast<int64_t>(fs::file_size(files_.Find(layer.sha256()).value_or(""), error)));
    if (error || !IsValidName(layer.key()) || !IsValidName(layer.part())) {
      return absl::InvalidArgumentError("a layer needs a plain key and part, and a file from UploadLayer");
    }
    layer.set_origin(PrintableLine(layer.origin()));
    layer.set_job_id(job_by_file.try_emplace(layer.sha256(), job_id).first->second);
    *layer.mutable_use_time() = ToTimestamp(clock_());
  }
  RETURN_IF_ERROR(Commit(layers));
  if (absl::c_any_of(layers, AffectsScheduling)) NotifyChange();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<v1::StoredLayer>> LayerStore::Find(const std::vector<std::string>& keys) {
  const MutexLock lock(mutex_);
  const absl::Time now = clock_();
  std::vector<v1::StoredLayer> found;
  std::vector<v1::StoredLayer> touched;
  const auto touch = [&](const std::string& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto entry = layers_.find(key);
    if (entry == layers_.end() || now - FromTimestamp(entry->second.use_time()) < kUseTimeResolution) return;
    *touched.emplace_back(entry->second).mutable_use_time() = ToTimestamp(now);
  };
  for (const std::string& key : keys) {
    if (!layers_.contains(key)) continue;
    found.push_back(layers_.at(key));
    touch(key);
    for (const v1::StoredLayer::Download& download : found.back().downloads()) touch(download.sha256());
  }
  // A full disk must not stop a build from using stored layers.
  if (const absl::Status status = Commit(touched); !absl::IsResourceExhausted(status)) RETURN_IF_ERROR(status);
  return found;
}

absl::Status LayerStore::Send(const std::string& sha256, ByteSink sink) {
  const absl::StatusOr<Fd> file = files_.OpenBlob(sha256);
  if (!absl::IsNotFound(file.status())) {
    RETURN_IF_ERROR(file.status());
    Sha256 hash;
    RETURN_IF_ERROR(ReadAndHash(*file, hash, sink));
    if (hash.FinishHex() == sha256) return absl::OkStatus();
  }
  RETURN_IF_ERROR(EvictFile(sha256));
  return absl::NotFoundError("the farm's copy is missing or damaged");
}

absl::Status LayerStore::EvictFile(const std::string& sha256) {
  const MutexLock lock(mutex_);
  return RemoveIf([&](const v1::StoredLayer& layer) { return layer.sha256() == sha256; }, /*retain_pins=*/true);
}

std::vector<v1::StoredLayer> LayerStore::List() {
  const MutexLock lock(mutex_);
  std::vector<v1::StoredLayer> listed;
  std::set<std::string> files;
  v1::StoredLayer downloads;
  int64_t count = 0;
  for (const auto& [key, layer] : layers_) {
    if (layer.part() == layer_part::kDownload) {
      downloads.set_size_bytes(downloads.size_bytes() + layer.size_bytes());
      if (WasUsedLater(layer, downloads)) *downloads.mutable_use_time() = layer.use_time();
      ++count;
    } else if (AffectsScheduling(layer) || layer.sha256().empty() || files.insert(layer.sha256()).second) {
      listed.emplace_back(layer).clear_downloads();
    }
  }
  downloads.set_part(layer_part::kDownload);
  downloads.set_origin(absl::StrCat("Bazel's repository rules; ", count, count == 1 ? " file" : " files"));
  if (count > 0) listed.push_back(downloads);
  absl::c_stable_sort(listed, WasUsedLater);
  return listed;
}

absl::StatusOr<int64_t> LayerStore::Purge(int64_t job_id) {
  const MutexLock lock(mutex_);
  std::set<std::string> files;
  RETURN_IF_ERROR(RemoveIf(
      [&](const v1::StoredLayer& layer) {
        if (layer.job_id() == job_id) files.insert(layer.sha256());
        return layer.job_id() == job_id;
      },
      /*retain_pins=*/false));
  return std::ssize(files);
}

absl::Status LayerStore::Evict() {
  const MutexLock lock(mutex_);
  const absl::Time now = clock_();
  std::map<std::string, const v1::StoredLayer*> last_used_by_file;
  for (const auto& [key, layer] : layers_) {
    const v1::StoredLayer*& last = last_used_by_file[layer.sha256()];
    if (last == nullptr || WasUsedLater(layer, *last)) last = &layer;
  }
  last_used_by_file.erase("");
  std::vector<const v1::StoredLayer*> files;
  files.reserve(last_used_by_file.size());
  for (const auto& [sha256, layer] : last_used_by_file) files.push_back(layer);
  absl::c_sort(files, [](const auto* a, const auto* b) { return WasUsedLater(*a, *b); });
  std::set<std::string> evicted;
  int64_t bytes = 0;
  for (const v1::StoredLayer* layer : files) {
    const absl::Duration unused = now - FromTimestamp(layer->use_time());
    bytes += layer->size_bytes();
    if (unused > limits_.max_unused || (bytes > limits_.max_bytes && unused > kLayerGracePeriod))
      evicted.insert(layer->sha256());
  }
  RETURN_IF_ERROR(
      RemoveIf([&](const v1::StoredLayer& layer) { return evicted.contains(layer.sha256()); }, /*retain_pins=*/true));
  RemoveUnreferencedFiles();
  return absl::OkStatus();
}

absl::Status LayerStore::Commit(const std::vector<v1::StoredLayer>& changed, const std::vector<std::string>& removed) {
  if (changed.empty() && removed.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(database_.Write([&](Sqlite& sqlite) {
    for (const v1::StoredLayer& layer : changed) RETURN_IF_ERROR(SaveLayerRow(sqlite, layer));
    for (const std::string& key : removed) RETURN_IF_ERROR(DeleteLayerRow(sqlite, key));
    return absl::OkStatus();
  }));
  for (const v1::StoredLayer& layer : changed) {
    v1::StoredLayer& current = layers_[layer.key()];
    if (current.sha256() != layer.sha256()) files_.SetTracked(current.sha256(), true);
    current = layer;
  }
  for (const std::string& key : removed) layers_.erase(key);
  return absl::OkStatus();
}

absl::Status LayerStore::RemoveIf(absl::FunctionRef<bool(const v1::StoredLayer&)> matches, bool retain_pins) {
  std::vector<v1::StoredLayer> pins;
  std::vector<std::string> removed;
  std::set<std::string> files;
  for (const auto& [key, layer] : layers_) {
    if (!matches(layer)) continue;
    files.insert(layer.sha256());
    if (retain_pins && PinsImage(layer)) {
      pins.emplace_back(layer).clear_sha256();
      pins.back().clear_size_bytes();
    } else {
      removed.push_back(key);
    }
  }
  if (files.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(Commit(pins, removed));
  NotifyChange();
  for (const std::string& sha256 : files) unlink(files_.Find(sha256).value_or("").c_str());
  return absl::OkStatus();
}

void LayerStore::NotifyChange() const {
  Layers scheduled;
  absl::c_copy_if(layers_, std::inserter(scheduled, scheduled.end()),
                  [](const auto& entry) { return AffectsScheduling(entry.second); });
  on_change_(std::move(scheduled));
}

// A worker retries the upload of a layer only briefly, so a partial layer is not kept for days as a partial blob is.
void LayerStore::RemoveUnreferencedFiles() {
  std::set<std::string> referenced;
  for (const auto& [key, layer] : layers_) referenced.insert(layer.sha256());
  for (const fs::path& shard : ListOrEmpty(directory_)) {
    for (const fs::path& path : ListOrEmpty(shard)) {
      const bool is_removable = shard.filename() == BlobStore::kPartial || files_.IsTracked(path.filename());
      if (!is_removable || referenced.contains(path.filename())) continue;
      if (struct stat file{};
          stat(path.c_str(), &file) == 0 && clock_() - absl::TimeFromTimespec(file.st_mtim) > kLayerGracePeriod)
        unlink(path.c_str());
    }
  }
}

}  // namespace wheelfarm
