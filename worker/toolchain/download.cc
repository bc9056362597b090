#include "worker/toolchain/download.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <curl/curl.h>
#include <fcntl.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <re2/re2.h>

#include "common/base/clock.h"
#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/version.h"
#include "common/diagnosis/passing_fault.h"
#include "worker/toolchain/retry.h"

namespace wheelfarm {
namespace {

constexpr int64_t kPatienceSeconds = 60;
constexpr int64_t kMaxBytes = int64_t{32} << 30;

struct Transfer {
  const AttemptContext& context;
  const Fd& file;
  Sha256 hash;
  absl::Status written;
};

std::size_t TakeBytes(char* bytes, std::size_t /*one*/, std::size_t count, void* state) {
  Transfer& transfer = *static_cast<Transfer*>(state);
  transfer.hash.Add({bytes, count});
  transfer.written = transfer.hash.size_bytes() > kMaxBytes ? BuildFailure("it is over the limit of 32 GiB")
                                                            : WriteAll(transfer.file, {bytes, count});
  return transfer.written.ok() ? count : 0;
}

int AbortIfOver(void* state, curl_off_t /*unused*/, curl_off_t /*unused*/, curl_off_t /*unused*/,
                curl_off_t /*unused*/) {
  const AttemptContext& context = static_cast<Transfer*>(state)->context;
  return context.stop.cancelled() || SteadyNow() > context.deadline ? 1 : 0;
}

void ChooseRoute(CURL* curl, const std::string& url, const DownloadPolicy& policy) {
  static const RE2 kUrl(R"(http(s?)://(?:[^/@]*@)?([^/]+).*)");
  std::string secure;
  std::string authority;
  RE2::FullMatch(url, kUrl, &secure, &authority);
  const HostPort host = HostPort::Parse(authority, secure.empty() ? 80 : 443).value_or(HostPort());
  const bool direct = !policy.proxy || IsNamedHost(host, policy.private_hosts);
  curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
  curl_easy_setopt(curl, CURLOPT_PROXY, direct ? "" : policy.proxy->address.ToString().c_str());
  if (direct || policy.proxy->credentials.empty()) return;
  const std::string& credentials = policy.proxy->credentials;
  const std::size_t colon = std::min(credentials.find(':'), credentials.size());
  curl_easy_setopt(curl, CURLOPT_PROXYUSERNAME, credentials.substr(0, colon).c_str());
  curl_easy_setopt(curl, CURLOPT_PROXYPASSWORD, credentials.substr(std::min(colon + 1, credentials.size())).c_str());
}

// Returns the file's digest.
absl::StatusOr<std::string> TryOnce(const AttemptContext& context, const std::string& url, const fs::path& path) {
  const WorkerConfig& config = context.setup.config;
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC));
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  Transfer transfer{context, file};
  std::array<char, CURL_ERROR_SIZE> error{};
  ChooseRoute(curl, url, config.downloads);
  if (!config.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, config.ca_file.c_str());
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "wheelfarm/" WHEELFARM_VERSION);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kPatienceSeconds / 3);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 100L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, TakeBytes);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, AbortIfOver);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  const CURLcode code = curl_easy_perform(curl);
  if (code == CURLE_OK) return transfer.hash.FinishHex();
  if (context.stop.cancelled()) return absl::CancelledError("stopped");
  RETURN_IF_ERROR(transfer.written);
  if (code == CURLE_ABORTED_BY_CALLBACK) return BuildFailure("the attempt ran out of time");
  int64_t status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  // A time-out before any connection is more likely a firewall.
  curl_off_t connect_time = 0;
  curl_easy_getinfo(curl, CURLINFO_CONNECT_TIME_T, &connect_time);
  const bool passing = status >= 500 || status == 429 || status == 408 || code == CURLE_PARTIAL_FILE ||
                       code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR || code == CURLE_GOT_NOTHING ||
                       code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM ||
                       (code == CURLE_OPERATION_TIMEDOUT && connect_time > 0) ||
                       (code == CURLE_SSL_CONNECT_ERROR && !FindTransientErrorLine(error.data()).empty());
  return passing ? MarkTransient(BuildFailure(error.data())) : BuildFailure(error.data());
}

absl::StatusOr<std::string> Get(const AttemptContext& context, const std::string& url, const fs::path& path) {
  absl::StatusOr<std::string> digest;
  RETURN_IF_ERROR(OutlastPassingFaults(context, [&] { return (digest = TryOnce(context, url, path)).status(); }));
  return digest;
}

absl::Status GetChecked(const AttemptContext& context, const std::string& url, const v1::Origin::Download& download,
                        const fs::path& path) {
  static const RE2 kDigest(R"(\b([0-9a-f]{64})\b)", RE2::Latin1);
  std::string wanted = download.sha256();
  context.log.Note("downloading " + url);
  if (wanted.empty() && download.components().empty()) {
    RETURN_IF_ERROR(WithContext(Get(context, url + ".sha256", path).status(), "its .sha256 file"));
    if (!RE2::PartialMatch(LowerAndTrim(DecodeTextFile(ReadFile(path, 4096).value_or(""))), kDigest, &wanted))
      return BuildFailure("its .sha256 file holds no checksum");
  }
  ASSIGN_OR_RETURN(const std::string digest, Get(context, url, path));
  if (wanted.empty() || digest == wanted) return absl::OkStatus();
  return BuildFailure(absl::StrCat("Checksum was ", digest, " but wanted ", wanted));
}

absl::StatusOr<std::vector<fs::path>> GetFrom(const AttemptContext& context, const std::string& url,
                                              const v1::Origin::Download& download, const fs::path& directory) {
  std::vector<fs::path> files = {directory / "0"};
  RETURN_IF_ERROR(GetChecked(context, url, download, files.back()));
  if (download.components().empty()) return files;
  ASSIGN_OR_RETURN(const std::vector<v1::Origin::Download> archives,
                   ArchivesInManifest(ReadFile(files.back()).value_or(""), download, context.assignment.spec().cuda()));
  files.clear();
  for (const v1::Origin::Download& archive : archives) {
    files.push_back(directory / std::to_string(files.size()));
    RETURN_IF_ERROR(
        WithContext(GetChecked(context, url.substr(0, url.rfind('/') + 1) + archive.urls(0), archive, files.back()),
                    archive.urls(0)));
  }
  return files;
}

const google::protobuf::Value& Member(const google::protobuf::Value& object, const std::string& name) {
  const auto& members = object.struct_value().fields();
  return members.count(name) > 0 ? members.at(name) : google::protobuf::Value::default_instance();
}

}  // namespace

absl::StatusOr<Downloaded> DownloadPart(const AttemptContext& context, const v1::Origin::Download& download,
                                        const fs::path& directory) {
  std::vector<std::string> urls;
  for (const std::string& original : download.urls()) {
    const std::vector<std::string> copies = context.setup.config.WithMirrors(original);
    urls.insert(urls.end(), copies.begin(), copies.end());
  }
  std::vector<std::string> failures;
  for (const std::string& url : urls) {
    absl::StatusOr<std::vector<fs::path>> files = GetFrom(context, url, download, directory);
    if (files.ok()) return Downloaded{url, *std::move(files)};
    if (!IsBuildFailure(files.status())) return files.status();
    failures.push_back(absl::StrCat(url, ": ", files.status().message()));
  }
  return BuildFailure(absl::StrJoin(failures, "; "));
}

absl::StatusOr<std::vector<v1::Origin::Download>> ArchivesInManifest(const std::string& json,
                                                                     const v1::Origin::Download& manifest,
                                                                     const std::string& cuda) {
  google::protobuf::Value root;
  if (!google::protobuf::util::JsonStringToMessage(json, &root).ok()) return BuildFailure("the manifest is not JSON");
  std::vector<v1::Origin::Download> archives;
  for (const std::string& component : manifest.components()) {
    const google::protobuf::Value& platform = Member(Member(root, component), "linux-x86_64");
    const google::protobuf::Value& variant = Member(platform, "cuda" + VersionPrefix(cuda, 1));
    const google::protobuf::Value& file = variant.has_struct_value() ? variant : platform;
    if (Member(file, "relative_path").string_value().empty()) continue;
    archives.emplace_back().add_urls(Member(file, "relative_path").string_value());
    archives.back().set_sha256(Member(file, "sha256").string_value());
    if (!IsSha256Hex(archives.back().sha256())) return BuildFailure("the manifest has no checksum for " + component);
  }
  if (archives.empty()) return BuildFailure("the manifest has no archive for Linux on x86-64");
  return archives;
}

absl::Status TryToReach(const std::string& url, const WorkerConfig& config) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT, 10L);
  if (!config.ca_file.empty()) curl_easy_setopt(curl.get(), CURLOPT_CAINFO, config.ca_file.c_str());
  ChooseRoute(curl.get(), url, config.downloads);
  const CURLcode code = curl_easy_perform(curl.get());
  return code == CURLE_OK ? absl::OkStatus() : absl::UnavailableError(curl_easy_strerror(code));
}

}  // namespace wheelfarm
