// An attempt's dealings with what the farm keeps. Files come by way of the worker's shelf.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/spec/identity.h"
#include "worker/attempt_context.h"

namespace wheelfarm {

// Those that are known, in the keys' order.
absl::StatusOr<std::vector<v1::StoredLayer>> FindLayers(const AttemptContext& context,
                                                        const std::vector<std::string>& keys);

// NOT_FOUND if the farm no longer has the file whole.
absl::Status DownloadLayer(const AttemptContext& context, const std::string& sha256, const fs::path& path);

// Puts a file into the input directory under its digest: one that the farm keeps, or one that the spec names.
absl::Status TakeLayerAsInput(const AttemptContext& context, const std::string& sha256);
absl::Status TakeSourceAsInput(const AttemptContext& context, const std::string& sha256);

// Copies a file that a sandbox wrote onto the shelf. INVALID_ARGUMENT if it is no plain file, or if `sha256` is given
// and is not its digest.
absl::StatusOr<Shelf::Item> Shelve(const AttemptContext& context, const fs::path& path, const std::string& sha256 = "");

// Uploads each file, if there is one, and has the farm keep it as the layer says. A build goes on without that, so a
// failure is only noted in the log.
void KeepLayers(const AttemptContext& context, const std::vector<std::pair<v1::StoredLayer, fs::path>>& layers);

// What the farm has under a build's own key, or else under the related one, with its file in the input directory.
absl::StatusOr<std::optional<v1::StoredLayer>> TakeKept(const AttemptContext& context, const DownloadCacheKeys& keys);

// For what TakeKept gave and has served: another build may replace what is under the related key.
void KeepAsOwn(const AttemptContext& context, const DownloadCacheKeys& keys, v1::StoredLayer layer);

// Keeps an archive that a sandbox wrote, under the keys that the build may write.
void KeepArchive(const AttemptContext& context, const DownloadCacheKeys& keys, v1::StoredLayer layer,
                 const fs::path& archive);

}  // namespace wheelfarm
