#include "worker/build/repository_cache.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>
#include <re2/re2.h>

#include "bazel/workspace_log.pb.h"
#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/catalog/version.h"
#include "common/recipe/sandbox_paths.h"
#include "common/spec/cache_keys.h"
#include "worker/local_store/layer_client.h"

namespace wheelfarm {
namespace {

constexpr const char* kArchiveName = "fetched.tar.gz";
// An entry has a file with this name, and an empty one for each id under which Bazel may take it.
constexpr const char* kFile = "file";
constexpr absl::string_view kIdPrefix = "id-";
constexpr int kMaxIds = 64;

// The build wrote the log, so it is not trusted. TensorFlow has a few hundred repositories.
constexpr std::size_t kMaxNames = 5000;
constexpr int64_t kMaxLogBytes = 256 << 20;

// Returns an empty string if the download has no SHA-256.
template <typename Download>
std::string DigestOfDownload(const Download& download) {
  absl::string_view integrity = download.integrity();
  std::string raw;
  const bool encoded = absl::ConsumePrefix(&integrity, "sha256-") && absl::Base64Unescape(integrity, &raw);
  std::string digest = encoded ? absl::BytesToHexString(raw) : absl::AsciiStrToLower(download.sha256());
  return IsSha256Hex(digest) ? digest : "";
}

bool UsesNetwork(const bazel::WorkspaceEvent::Execute& execute) {
  static const RE2 kDownloader(
      R"(\bgit\b.*\s(clone|fetch|submodule)\b|\bpip[\d.]*\s.*\b(install|download|wheel)\b|wheel_installer|extract_wheels)"
      R"(|(^|[\s;(]|/bin/)(curl|wget)\s)",
      RE2::Latin1);
  return RE2::PartialMatch(absl::StrJoin(execute.arguments(), " "), kDownloader);
}

// What Bazel's repository rules did in a fetch step, according to its --experimental_workspace_rules_log_file.
struct FetchLog {
  // The digests of the files that were looked up in the repository cache.
  std::set<std::string> digests;
  // The repositories that bypassed that cache: they ran git, pip, curl or wget, or gave no checksum.
  std::set<std::string> uncached;
};

// A log that is missing, damaged or cut short gives what could be read of it.
FetchLog ReadFetchLog(const fs::path& path) {
  static const RE2 kRepository(R"((?://external:|repository @@?)(\w[\w.~+-]{0,200}))", RE2::Latin1);
  FetchLog log;
  const absl::StatusOr<Fd> file = OpenFile(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (!file.ok()) return log;
  google::protobuf::io::FileInputStream whole(file->get());
  google::protobuf::io::LimitingInputStream stream(&whole, kMaxLogBytes);
  for (bazel::WorkspaceEvent event; log.digests.size() + log.uncached.size() < kMaxNames &&
                                    google::protobuf::util::ParseDelimitedFromZeroCopyStream(&event, &stream, nullptr);
       event.Clear()) {
    const bool downloads = event.has_download() || event.has_download_and_extract();
    const std::string digest =
        event.has_download() ? DigestOfDownload(event.download()) : DigestOfDownload(event.download_and_extract());
    if (!digest.empty()) {
      log.digests.insert(digest);
    } else if (std::string name;
               (downloads || UsesNetwork(event.execute())) && RE2::FullMatch(event.rule(), kRepository, &name)) {
      log.uncached.insert(name);
    }
  }
  return log;
}

}  // namespace

RepositoryCache::RepositoryCache(const v1::Spec& spec, const ResolvedToolchain& resolved, StepSandbox& sandbox,
                                 const LayerClient& layers, TaskLog& log)
    : spec_(spec),
      sandbox_(sandbox),
      layers_(layers),
      log_(log),
      entries_(sandbox.layout().OnHost(kDownloadDirectory) / "content_addressable/sha256"),
      has_fetch_log_(VersionAtLeast(resolved.bazel_version, kFirstBazelWithFetchLog)),
      keys_(FetchCacheKeys(spec, resolved.glibc)) {}

absl::Status RepositoryCache::Restore() {
  ASSIGN_OR_RETURN(restored_, layers_.FetchArchive(keys_));
  if (restored_) RETURN_IF_ERROR(FetchListedDownloads());
  // Without the fetch log, every entry would count as used, so only those of the restored layer are added.
  for (const v1::StoredLayer::Download& download : layers_.store().Downloads()) {
    if (has_fetch_log_ || PathExists(layers_.InputPath(download.sha256()))) RETURN_IF_ERROR(AddEntry(download));
  }
  if (!restored_) return absl::OkStatus();
  log_.Print(absl::StrCat("the farm has the downloads of job ", restored_->job_id()));
  return sandbox_.Run(
      {"fetch", {"tar", "--extract", "--gzip", "--file", SandboxInputPath(restored_->sha256()), "-C", "/build"}});
}

absl::Status RepositoryCache::FetchListedDownloads() {
  for (const v1::StoredLayer::Download& download : restored_->downloads()) {
    const absl::Status added = layers_.AddLayerToInput(download.sha256());
    if (!absl::IsNotFound(added)) RETURN_IF_ERROR(added.ok() ? layers_.store().MarkAsDownload(download) : added);
  }
  return absl::OkStatus();
}

absl::Status RepositoryCache::AddEntry(const v1::StoredLayer::Download& download) const {
  const fs::path input = layers_.InputPath(download.sha256());
  if (!layers_.store().Link(download.sha256(), input).ok()) return absl::OkStatus();  // It was just evicted.
  const fs::path entry = entries_ / download.sha256();
  RETURN_IF_ERROR(MakeDirectories(entry));
  std::error_code error;
  if (has_fetch_log_) {
    fs::create_symlink(SandboxInputPath(download.sha256()), entry / kFile, error);
  } else {
    fs::copy_file(input, entry / kFile, error);
  }
  if (error) return SystemError(error.value(), "cannot fill Bazel's repository cache");
  for (const std::string& id : download.ids()) RETURN_IF_ERROR(WriteFile(entry / absl::StrCat(kIdPrefix, id), ""));
  return absl::OkStatus();
}

absl::Status RepositoryCache::Save(bool fetched) {
  std::set<std::string> used = ImportNewDownloads();
  if (!fetched) return absl::OkStatus();
  const FetchLog log = ReadFetchLog(sandbox_.layout().output() / kFetchLogName);
  used.insert(log.digests.begin(), log.digests.end());
  v1::StoredLayer record;
  record.set_part(layer_part::kFetched);
  RETURN_IF_ERROR(PublishDownloads(used, record));

  if (restored_ && !sandbox_.has_downloaded()) {
    const bool lists_more = record.downloads_size() > restored_->downloads_size();
    if (restored_->key() == keys_.own && !lists_more) return absl::OkStatus();
    *restored_->mutable_downloads() = record.downloads();
    layers_.PublishUnderOwnKey(keys_, *restored_);
    return absl::OkStatus();
  }
  if (!sandbox_.has_downloaded() && record.downloads().empty()) return absl::OkStatus();
  BuildStep step{"fetch", ScriptCommand("keep_fetched.sh", {absl::StrCat(kOutputDirectory, "/", kArchiveName)})};
  step.argv.insert(step.argv.end(), log.uncached.begin(), log.uncached.end());
  RETURN_IF_ERROR(sandbox_.Run(step));
  layers_.PublishArchive(spec_, keys_, std::move(record), sandbox_.layout().output() / kArchiveName);
  return RemoveTree(sandbox_.layout().output() / kArchiveName);
}

std::set<std::string> RepositoryCache::ImportNewDownloads() const {
  std::set<std::string> digests;
  // A sparse file costs the build no disk space, but its copy costs its full size.
  auto budget = static_cast<std::uintmax_t>(layers_.max_file_mb()) << 20;
  for (const fs::path& entry : ListOrEmpty(entries_)) {
    v1::StoredLayer::Download download;
    download.set_sha256(entry.filename());
    if (std::error_code error; !IsSha256Hex(download.sha256()) || fs::is_symlink(entry / kFile, error)) continue;
    std::error_code unreadable;
    const std::uintmax_t size = fs::file_size(entry / kFile, unreadable);
    if (unreadable || size > budget) continue;
    budget -= size;
    const absl::StatusOr<LocalStore::Item> item = layers_.Import(entry / kFile, download.sha256());
    for (const fs::path& file : ListOrEmpty(entry)) {
      const std::string name = file.filename();
      if (absl::string_view id = name; absl::ConsumePrefix(&id, kIdPrefix) && download.ids_size() < kMaxIds)
        download.add_ids(std::string(id));
    }
    if (item.ok() && layers_.store().MarkAsDownload(download).ok()) digests.insert(download.sha256());
  }
  return digests;
}

// Lists the used downloads in `record`, and uploads those that the farm lacks.
absl::Status RepositoryCache::PublishDownloads(const std::set<std::string>& used, v1::StoredLayer& record) const {
  if (used.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<v1::StoredLayer> found, layers_.remote().FindLayers({used.begin(), used.end()}));
  std::set<std::string> stored;
  for (const v1::StoredLayer& layer : found) stored.insert(layer.sha256());
  std::vector<LayerUpload> missing;
  for (const v1::StoredLayer::Download& download : layers_.store().Downloads()) {
    const std::optional<LocalStore::Item> item =
        used.contains(download.sha256()) ? layers_.store().Acquire(download.sha256()) : std::nullopt;
    if (!item) continue;
    *record.add_downloads() = download;
    if (stored.contains(download.sha256())) continue;
    RETURN_IF_ERROR(layers_.store().Link(item->digest, layers_.InputPath(item->digest)));
    v1::StoredLayer& layer = missing.emplace_back(LayerUpload{.file = layers_.InputPath(item->digest)}).layer;
    layer.set_key(item->digest);
    layer.set_part(layer_part::kDownload);
    layer.set_sha256(item->digest);
  }
  layers_.Publish(missing);
  return absl::OkStatus();
}

}  // namespace wheelfarm
