#include "worker/local_store/layer_client.h"

#include <absl/strings/str_cat.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/spec/cache_keys.h"

namespace wheelfarm {

absl::Status LayerClient::AddToInput(const std::string& sha256, Downloader download) const {
  if (!IsSha256Hex(sha256)) return absl::NotFoundError("the farm has no such file");
  std::optional<LocalStore::Item> item = store_.Acquire(sha256);
  if (!item) {
    ASSIGN_OR_RETURN(const Fd write_lock, store_.LockForWrite(sha256, task_.stop));
    ASSIGN_OR_RETURN(const LocalStore::StagingDir staging, store_.NewStagingDir());
    item = store_.Acquire(sha256);  // Another task may have downloaded it meanwhile.
    if (!item) RETURN_IF_ERROR((remote_.*download)(sha256, staging.path() / "file"));
    ASSIGN_OR_RETURN(item, store_.Put(sha256, staging.path() / "file"));
  }
  return store_.Link(sha256, InputPath(sha256));
}

absl::Status LayerClient::AddLayerToInput(const std::string& sha256) const {
  return AddToInput(sha256, &RemoteStore::DownloadLayer);
}

absl::Status LayerClient::AddSourceToInput(const std::string& sha256) const {
  return AddToInput(sha256, &RemoteStore::DownloadSource);
}

void LayerClient::LogIfNotPublished(const absl::Status& status) const {
  if (!status.ok()) task_.log.Print(absl::StrCat("the farm could not keep that for later builds: ", status.message()));
}

void LayerClient::Publish(const std::vector<LayerUpload>& uploads) const {
  if (!uploads.empty()) LogIfNotPublished(remote_.StoreLayers(uploads));
}

absl::StatusOr<std::optional<v1::StoredLayer>> LayerClient::FetchArchive(const DownloadCacheKeys& keys) const {
  ASSIGN_OR_RETURN(const std::vector<v1::StoredLayer> found, remote_.FindLayers({keys.own, keys.related}));
  for (const v1::StoredLayer& layer : found) {
    const absl::Status added = AddLayerToInput(layer.sha256());
    if (added.ok()) return layer;
    if (!absl::IsNotFound(added)) return added;
  }
  return std::nullopt;
}

void LayerClient::PublishUnderOwnKey(const DownloadCacheKeys& keys, v1::StoredLayer layer) const {
  layer.set_key(keys.own);
  Publish({{std::move(layer)}});
}

void LayerClient::PublishArchive(const v1::Spec& spec, const DownloadCacheKeys& keys, v1::StoredLayer layer,
                                 const fs::path& archive) const {
  const absl::StatusOr<LocalStore::Item> item = Import(archive);
  if (!item.ok()) return LogIfNotPublished(item.status());
  layer.set_key(keys.own);
  layer.set_version(spec.version());
  layer.set_origin(absl::StrCat("a build of ", spec.package(), " for Python ", spec.python()));
  layer.set_sha256(item->digest);
  std::vector<LayerUpload> uploads = {{layer, item->path}};
  layer.set_key(keys.related);
  if (keys.may_write_related) uploads.push_back({layer});
  Publish(uploads);
}

}  // namespace wheelfarm
