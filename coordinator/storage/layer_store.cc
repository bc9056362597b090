#include "coordinator/storage/layer_store.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kInUse = absl::Hours(1);
constexpr const char* kDownload = "download";

bool IsScheduledBy(const v1::StoredLayer& layer) {
  return !layer.sha256().empty() && layer.part() != kDownload && layer.part() != "fetched" &&
         layer.part() != "dependencies";
}

bool PinsImage(const v1::StoredLayer& layer) {
  return layer.part() == "root" && absl::StrContains(layer.origin(), "@sha256:");
}

bool WasUsedLater(const v1::StoredLayer& a, const v1::StoredLayer& b) {
  return FromTimestamp(a.use_time()) > FromTimestamp(b.use_time());
}

}  // namespace

absl::StatusOr<std::unique_ptr<LayerStore>> LayerStore::Open(const fs::path& directory, Database& database, Clock clock,
                                                             Limits limits, std::function<void(Layers)> on_change) {
  ASSIGN_OR_RETURN(BlobStore files, BlobStore::Open(directory, BlobStore::Durability::kSynced));
  std::unique_ptr<LayerStore> store(
      new LayerStore(directory, std::move(files), database, std::move(clock), limits, std::move(on_change)));
  RETURN_IF_ERROR(database.Query("SELECT key, layer FROM layers", {}, [&](SqlRow& row) {
    v1::StoredLayer& layer = store->layers_[row.Text()];
    row.Message(&layer);
  }));
  store->Announce();
  return store;
}

absl::Status LayerStore::Keep(std::vector<v1::StoredLayer> layers, int64_t job_id) {
  const std::lock_guard lock(mutex_);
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
  if (absl::c_any_of(layers, IsScheduledBy)) Announce();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<v1::StoredLayer>> LayerStore::Find(const std::vector<std::string>& keys) {
  const std::lock_guard lock(mutex_);
  const absl::Time now = clock_();
  std::vector<v1::StoredLayer> found;
  std::vector<v1::StoredLayer> renewed;
  const auto renew = [&](const std::string& key) {
    const auto entry = layers_.find(key);
    if (entry == layers_.end() || now - FromTimestamp(entry->second.use_time()) < absl::Minutes(1)) return;
    *renewed.emplace_back(entry->second).mutable_use_time() = ToTimestamp(now);
  };
  for (const std::string& key : keys) {
    if (!layers_.contains(key)) continue;
    found.push_back(layers_.at(key));
    renew(key);
    for (const v1::StoredLayer::Download& download : found.back().downloads()) renew(download.sha256());
  }
  // A full disk must not keep a build from what is stored.
  if (const absl::Status status = Commit(renewed); !absl::IsResourceExhausted(status)) RETURN_IF_ERROR(status);
  return found;
}

absl::Status LayerStore::Send(const std::string& sha256, ByteSink sink) {
  const absl::StatusOr<Fd> file = files_.OpenBlob(sha256);
  if (!absl::IsNotFound(file.status())) {
    RETURN_IF_ERROR(file.status());
    Sha256 hash;
    RETURN_IF_ERROR(ReadInChunks(*file, [&](absl::string_view piece) {
      hash.Add(piece);
      return sink(piece);
    }));
    if (hash.FinishHex() == sha256) return absl::OkStatus();
  }
  RETURN_IF_ERROR(Forget(sha256));
  return absl::NotFoundError("the farm's copy is missing or damaged");
}

absl::Status LayerStore::Forget(const std::string& sha256) {
  const std::lock_guard lock(mutex_);
  return Drop([&](const v1::StoredLayer& layer) { return layer.sha256() == sha256; }, /*keep_pins=*/true);
}

std::vector<v1::StoredLayer> LayerStore::List() {
  const std::lock_guard lock(mutex_);
  std::vector<v1::StoredLayer> listed;
  std::set<std::string> files;
  v1::StoredLayer downloads;
  int64_t count = 0;
  for (const auto& [key, layer] : layers_) {
    if (layer.part() == kDownload) {
      downloads.set_size_bytes(downloads.size_bytes() + layer.size_bytes());
      if (WasUsedLater(layer, downloads)) *downloads.mutable_use_time() = layer.use_time();
      ++count;
    } else if (IsScheduledBy(layer) || layer.sha256().empty() || files.insert(layer.sha256()).second) {
      listed.emplace_back(layer).clear_downloads();
    }
  }
  downloads.set_part(kDownload);
  downloads.set_origin(absl::StrCat("Bazel's repository rules; ", count, count == 1 ? " file" : " files"));
  if (count > 0) listed.push_back(downloads);
  absl::c_stable_sort(listed, WasUsedLater);
  return listed;
}

absl::StatusOr<int64_t> LayerStore::Purge(int64_t job_id) {
  const std::lock_guard lock(mutex_);
  std::set<std::string> files;
  RETURN_IF_ERROR(Drop(
      [&](const v1::StoredLayer& layer) {
        if (layer.job_id() == job_id) files.insert(layer.sha256());
        return layer.job_id() == job_id;
      },
      /*keep_pins=*/false));
  return std::ssize(files);
}

absl::Status LayerStore::Evict() {
  const std::lock_guard lock(mutex_);
  const absl::Time now = clock_();
  std::map<std::string, const v1::StoredLayer*> last_user_by_file;
  for (const auto& [key, layer] : layers_) {
    const v1::StoredLayer*& last = last_user_by_file[layer.sha256()];
    if (last == nullptr || WasUsedLater(layer, *last)) last = &layer;
  }
  last_user_by_file.erase("");
  std::vector<const v1::StoredLayer*> files;
  files.reserve(last_user_by_file.size());
  for (const auto& [sha256, layer] : last_user_by_file) files.push_back(layer);
  absl::c_sort(files, [](const auto* a, const auto* b) { return WasUsedLater(*a, *b); });
  std::set<std::string> evicted;
  int64_t bytes = 0;
  for (const v1::StoredLayer* layer : files) {
    const absl::Duration unused = now - FromTimestamp(layer->use_time());
    bytes += layer->size_bytes();
    if (unused > limits_.max_unused || (bytes > limits_.max_bytes && unused > kInUse)) evicted.insert(layer->sha256());
  }
  RETURN_IF_ERROR(
      Drop([&](const v1::StoredLayer& layer) { return evicted.contains(layer.sha256()); }, /*keep_pins=*/true));
  RemoveUnnamedFiles();
  return absl::OkStatus();
}

absl::Status LayerStore::Commit(const std::vector<v1::StoredLayer>& changed, const std::vector<std::string>& removed) {
  if (changed.empty() && removed.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(database_.Write([&](Sqlite& sqlite) {
    for (const v1::StoredLayer& layer : changed) {
      RETURN_IF_ERROR(sqlite.Run("REPLACE INTO layers (key, layer) VALUES (?, ?)", {layer.key(), &layer}));
    }
    for (const std::string& key : removed) RETURN_IF_ERROR(sqlite.Run("DELETE FROM layers WHERE key = ?", {key}));
    return absl::OkStatus();
  }));
  for (const v1::StoredLayer& layer : changed) {
    v1::StoredLayer& known = layers_[layer.key()];
    if (known.sha256() != layer.sha256()) files_.SetTracked(known.sha256(), true);
    known = layer;
  }
  for (const std::string& key : removed) layers_.erase(key);
  return absl::OkStatus();
}

// Layers that share a file are chosen together, so the file goes with them.
absl::Status LayerStore::Drop(absl::FunctionRef<bool(const v1::StoredLayer&)> is_chosen, bool keep_pins) {
  std::vector<v1::StoredLayer> pins;
  std::vector<std::string> removed;
  std::set<std::string> files;
  for (const auto& [key, layer] : layers_) {
    if (!is_chosen(layer)) continue;
    files.insert(layer.sha256());
    if (keep_pins && PinsImage(layer)) {
      pins.emplace_back(layer).clear_sha256();
      pins.back().clear_size_bytes();
    } else {
      removed.push_back(key);
    }
  }
  if (files.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(Commit(pins, removed));
  Announce();
  for (const std::string& sha256 : files) unlink(files_.Find(sha256).value_or("").c_str());
  return absl::OkStatus();
}

void LayerStore::Announce() const {
  Layers scheduled;
  absl::c_copy_if(layers_, std::inserter(scheduled, scheduled.end()),
                  [](const auto& entry) { return IsScheduledBy(entry.second); });
  on_change_(std::move(scheduled));
}

// Those of replaced layers, and uploads that were never kept.
void LayerStore::RemoveUnnamedFiles() {
  std::set<std::string> named;
  for (const auto& [key, layer] : layers_) named.insert(layer.sha256());
  for (const fs::path& shard : ListOrEmpty(directory_)) {
    for (const fs::path& path : ListOrEmpty(shard)) {
      const bool is_known = shard.filename() == BlobStore::kPartial || files_.IsTracked(path.filename());
      if (!is_known || named.contains(path.filename())) continue;
      if (struct stat file{};
          stat(path.c_str(), &file) == 0 && clock_() - absl::TimeFromTimespec(file.st_mtim) > kInUse)
        unlink(path.c_str());
    }
  }
}

}  // namespace wheelfarm
