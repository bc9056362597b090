#include "worker/store/layer_exchange.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/digest.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

// For what a build can do without, a coordinator that stays away or full is not waited for.
constexpr int kMaxTries = 5;

absl::Status TryAFewTimes(const CancellationToken& stop, absl::FunctionRef<absl::Status()> call) {
  absl::Status status = call();
  for (int tries = 1; absl::IsUnavailable(status) && tries < kMaxTries && !stop.Wait(absl::Seconds(2)); ++tries)
    status = call();
  return status;
}

absl::Status TakeAsInput(const AttemptContext& context, const std::string& sha256,
                         absl::FunctionRef<absl::Status(const fs::path&)> download) {
  const Shelf& shelf = context.setup.shelf;
  if (!IsSha256Hex(sha256)) return absl::NotFoundError("the farm has no such file");
  std::optional<Shelf::Item> item = shelf.Take(sha256);
  if (!item) {
    ASSIGN_OR_RETURN(const Fd turn, shelf.AwaitTurn(sha256, context.stop));
    ASSIGN_OR_RETURN(const Shelf::Bench bench, shelf.NewBench());
    item = shelf.Take(sha256);
    if (!item) RETURN_IF_ERROR(download(bench.path() / "file"));
    ASSIGN_OR_RETURN(item, shelf.Put(sha256, bench.path() / "file"));
  }
  return shelf.Link(sha256, context.input() / sha256);
}

absl::Status Upload(const AttemptContext& context, const std::vector<std::pair<v1::StoredLayer, fs::path>>& layers) {
  v1::KeepLayersRequest request;
  request.set_attempt_id(context.assignment.attempt_id());
  for (const auto& layer : layers) {
    *request.add_layers() = layer.first;
    if (layer.second.empty()) continue;
    RETURN_IF_ERROR(
        TryAFewTimes(context.stop, [&] { return context.link.UploadLayer(layer.second, context.stop).status(); }));
  }
  return TryAFewTimes(context.stop, [&] { return context.link.KeepLayers(request, context.stop); });
}

void NoteNotKept(const AttemptContext& context, const absl::Status& status) {
  if (!status.ok()) context.log.Note(absl::StrCat("the farm could not keep that for later builds: ", status.message()));
}

}  // namespace

absl::StatusOr<std::vector<v1::StoredLayer>> FindLayers(const AttemptContext& context,
                                                        const std::vector<std::string>& keys) {
  v1::FindLayersRequest request;
  request.set_attempt_id(context.assignment.attempt_id());
  request.mutable_keys()->Assign(keys.begin(), keys.end());
  v1::FindLayersResponse response;
  RETURN_IF_ERROR(Persevere(context.stop, [&] {
    ASSIGN_OR_RETURN(response, context.link.FindLayers(request, context.stop));
    return absl::OkStatus();
  }));
  return std::vector(response.layers().begin(), response.layers().end());
}

absl::Status DownloadLayer(const AttemptContext& context, const std::string& sha256, const fs::path& path) {
  return Persevere(context.stop, [&] {
    return context.link.DownloadLayer(context.assignment.attempt_id(), sha256, path, context.stop);
  });
}

absl::Status TakeLayerAsInput(const AttemptContext& context, const std::string& sha256) {
  return TakeAsInput(context, sha256, [&](const fs::path& path) { return DownloadLayer(context, sha256, path); });
}

absl::Status TakeSourceAsInput(const AttemptContext& context, const std::string& sha256) {
  return TakeAsInput(context, sha256, [&](const fs::path& path) {
    return Persevere(context.stop, [&] {
      return context.link.DownloadSource(context.assignment.attempt_id(), sha256, path, context.stop);
    });
  });
}

absl::StatusOr<Shelf::Item> Shelve(const AttemptContext& context, const fs::path& path, const std::string& sha256) {
  // The sandbox may have put a link or a pipe there, and may still be writing.
  const absl::StatusOr<Fd> file = OpenFile(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (struct stat kind{}; !file.ok() || fstat(file->get(), &kind) != 0 || !S_ISREG(kind.st_mode) ||
                          kind.st_size > context.disk_limit_mb() << 20) {
    return absl::InvalidArgumentError(path.filename().string() + " is not a plain file within the disk limit");
  }
  ASSIGN_OR_RETURN(const Shelf::Bench bench, context.setup.shelf.NewBench());
  ASSIGN_OR_RETURN(const Fd copy, OpenFile(bench.path() / "file", O_WRONLY | O_CREAT));
  Sha256 hash;
  RETURN_IF_ERROR(ReadInChunks(*file, [&](absl::string_view piece) {
    hash.Add(piece);
    return context.stop.cancelled() ? absl::CancelledError("stopped") : WriteAll(copy, piece);
  }));
  const std::string digest = hash.FinishHex();
  if (!sha256.empty() && digest != sha256) return absl::InvalidArgumentError("its contents do not match its digest");
  return context.setup.shelf.Put(digest, bench.path() / "file");
}

void KeepLayers(const AttemptContext& context, const std::vector<std::pair<v1::StoredLayer, fs::path>>& layers) {
  if (!layers.empty()) NoteNotKept(context, Upload(context, layers));
}

absl::StatusOr<std::optional<v1::StoredLayer>> TakeKept(const AttemptContext& context, const DownloadCacheKeys& keys) {
  ASSIGN_OR_RETURN(const std::vector<v1::StoredLayer> found, FindLayers(context, {keys.own, keys.related}));
  for (const v1::StoredLayer& layer : found) {
    const absl::Status taken = TakeLayerAsInput(context, layer.sha256());
    if (taken.ok()) return layer;
    if (!absl::IsNotFound(taken)) return taken;
  }
  return std::nullopt;
}

void KeepAsOwn(const AttemptContext& context, const DownloadCacheKeys& keys, v1::StoredLayer layer) {
  layer.set_key(keys.own);
  KeepLayers(context, {{std::move(layer), fs::path()}});
}

void KeepArchive(const AttemptContext& context, const DownloadCacheKeys& keys, v1::StoredLayer layer,
                 const fs::path& archive) {
  const absl::StatusOr<Shelf::Item> item = Shelve(context, archive);
  if (!item.ok()) return NoteNotKept(context, item.status());
  const v1::Spec& spec = context.assignment.spec();
  layer.set_key(keys.own);
  layer.set_version(spec.version());
  layer.set_origin(absl::StrCat("a build of ", spec.package(), " for Python ", spec.python()));
  layer.set_sha256(item->digest);
  std::vector<std::pair<v1::StoredLayer, fs::path>> layers = {{layer, item->path}};
  layer.set_key(keys.related);
  if (keys.may_write_related) layers.emplace_back(layer, fs::path());
  KeepLayers(context, layers);
}

}  // namespace wheelfarm
