#include "worker/build/kept_downloads.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/catalog/version.h"
#include "common/recipe/sandbox_paths.h"
#include "worker/build/fetch_log.h"
#include "worker/store/layer_exchange.h"

namespace wheelfarm {
namespace {

constexpr const char* kArchiveName = "fetched.tar.gz";
// An entry has a file with this name, and an empty one for each id under which Bazel may take it.
constexpr const char* kFile = "file";
constexpr absl::string_view kIdPrefix = "id-";
constexpr int kMaxIds = 64;

}  // namespace

KeptDownloads::KeptDownloads(const AttemptContext& context, LoggedSandbox& sandbox, const ResolvedToolchain& site)
    : context_(context),
      sandbox_(sandbox),
      entries_(sandbox.layout().OnHost(kDownloadDirectory) / "content_addressable/sha256"),
      has_fetch_log_(VersionAtLeast(site.bazel_version, kFirstBazelWithFetchLog)),
      keys_(FetchedKeys(context.assignment.spec(), site.glibc)) {}

absl::Status KeptDownloads::Restore() {
  ASSIGN_OR_RETURN(record_, TakeKept(context_, keys_));
  if (record_) RETURN_IF_ERROR(TakeListedDownloads());
  // Without the log, all that is offered would count as used.
  for (const v1::StoredLayer::Download& download : context_.setup.shelf.Downloads()) {
    if (has_fetch_log_ || PathExists(context_.input() / download.sha256())) RETURN_IF_ERROR(Offer(download));
  }
  if (!record_) return absl::OkStatus();
  context_.log.Note(absl::StrCat("the farm has the downloads of job ", record_->job_id()));
  return sandbox_.Run({"fetch", {"tar", "--extract", "--gzip", "--file", Input(record_->sha256()), "-C", "/build"}});
}

absl::Status KeptDownloads::TakeListedDownloads() {
  for (const v1::StoredLayer::Download& download : record_->downloads()) {
    const absl::Status taken = TakeLayerAsInput(context_, download.sha256());
    if (!absl::IsNotFound(taken)) RETURN_IF_ERROR(taken.ok() ? context_.setup.shelf.MarkAsDownload(download) : taken);
  }
  return absl::OkStatus();
}

absl::Status KeptDownloads::Offer(const v1::StoredLayer::Download& download) const {
  const fs::path input = context_.input() / download.sha256();
  if (!context_.setup.shelf.Link(download.sha256(), input).ok()) return absl::OkStatus();  // It was just evicted.
  const fs::path entry = entries_ / download.sha256();
  RETURN_IF_ERROR(MakeDirectories(entry));
  std::error_code error;
  if (has_fetch_log_) {
    fs::create_symlink(Input(download.sha256()), entry / kFile, error);
  } else {
    fs::copy_file(input, entry / kFile, error);
  }
  if (error) return SystemError(error.value(), "cannot fill Bazel's repository cache");
  for (const std::string& id : download.ids()) RETURN_IF_ERROR(WriteFile(entry / absl::StrCat(kIdPrefix, id), ""));
  return absl::OkStatus();
}

absl::Status KeptDownloads::Keep(bool fetched) {
  std::set<std::string> used = ShelveNewDownloads();
  if (!fetched) return absl::OkStatus();
  const FetchLog log = FetchLog::Read(sandbox_.layout().output() / kFetchLogName);
  used.insert(log.digests.begin(), log.digests.end());
  v1::StoredLayer record;
  record.set_part("fetched");
  RETURN_IF_ERROR(ShareDownloads(used, record));

  if (record_ && !sandbox_.has_downloaded()) {
    const bool lists_more = record.downloads_size() > record_->downloads_size();
    if (record_->key() == keys_.own && !lists_more) return absl::OkStatus();
    *record_->mutable_downloads() = record.downloads();
    KeepAsOwn(context_, keys_, *record_);
    return absl::OkStatus();
  }
  if (!sandbox_.has_downloaded() && record.downloads().empty()) return absl::OkStatus();
  Step step{"fetch", Script("keep_fetched.sh", {absl::StrCat(kOutputDirectory, "/", kArchiveName)})};
  step.argv.insert(step.argv.end(), log.uncached.begin(), log.uncached.end());
  RETURN_IF_ERROR(sandbox_.Run(step));
  KeepArchive(context_, keys_, std::move(record), sandbox_.layout().output() / kArchiveName);
  return RemoveTree(sandbox_.layout().output() / kArchiveName);
}

std::set<std::string> KeptDownloads::ShelveNewDownloads() const {
  std::set<std::string> digests;
  // A sparse file takes the build no room, and its copy all of it.
  auto room = static_cast<std::uintmax_t>(context_.disk_limit_mb()) << 20;
  for (const fs::path& entry : ListOrEmpty(entries_)) {
    v1::StoredLayer::Download download;
    download.set_sha256(entry.filename());
    if (std::error_code error; !IsSha256Hex(download.sha256()) || fs::is_symlink(entry / kFile, error)) continue;
    std::error_code unreadable;
    const std::uintmax_t size = fs::file_size(entry / kFile, unreadable);
    if (unreadable || size > room) continue;
    room -= size;
    const absl::StatusOr<Shelf::Item> item = Shelve(context_, entry / kFile, download.sha256());
    for (const fs::path& file : ListOrEmpty(entry)) {
      const std::string name = file.filename();
      if (absl::string_view id = name; absl::ConsumePrefix(&id, kIdPrefix) && download.ids_size() < kMaxIds)
        download.add_ids(std::string(id));
    }
    if (item.ok() && context_.setup.shelf.MarkAsDownload(download).ok()) digests.insert(download.sha256());
  }
  return digests;
}

// Lists them in the record, and gives the farm those that it lacks.
absl::Status KeptDownloads::ShareDownloads(const std::set<std::string>& used, v1::StoredLayer& record) const {
  if (used.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<v1::StoredLayer> found, FindLayers(context_, {used.begin(), used.end()}));
  std::set<std::string> stored;
  for (const v1::StoredLayer& layer : found) stored.insert(layer.sha256());
  std::vector<std::pair<v1::StoredLayer, fs::path>> missing;
  for (const v1::StoredLayer::Download& download : context_.setup.shelf.Downloads()) {
    const std::optional<Shelf::Item> item =
        used.contains(download.sha256()) ? context_.setup.shelf.Take(download.sha256()) : std::nullopt;
    if (!item) continue;
    *record.add_downloads() = download;
    if (stored.contains(download.sha256())) continue;
    RETURN_IF_ERROR(context_.setup.shelf.Link(item->digest, context_.input() / item->digest));
    v1::StoredLayer& layer = missing.emplace_back(v1::StoredLayer(), context_.input() / item->digest).first;
    layer.set_key(item->digest);
    layer.set_part("download");
    layer.set_sha256(item->digest);
  }
  KeepLayers(context_, missing);
  return absl::OkStatus();
}

}  // namespace wheelfarm
