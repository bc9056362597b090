#include "worker/toolchain/download.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <re2/re2.h>

#include "common/base/clock.h"
#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/version.h"
#include "common/diagnosis/transient_error.h"
#include "common/net/http_client.h"
#include "common/net/url.h"
#include "worker/local_store/local_store.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMaxDownloadBytes = int64_t{32} << 30;
constexpr int kMaxDownloadTries = 5;

HttpClient::Options RouteFor(const std::string& url, const WorkerConfig& config) {
  HostPort server = Url::Parse(url).value_or(Url()).address;
  absl::AsciiStrToLower(&server.host);
  const DownloadPolicy& policy = config.downloads;
  if (!policy.proxy || IsListedHost(server, policy.private_hosts)) return {.ca_file = config.ca_file, .proxy = ""};
  return {.ca_file = config.ca_file,
          .proxy = policy.proxy->address.ToString(),
          .proxy_credentials = policy.proxy->credentials};
}

bool MayWorkLater(const HttpClient::Response& response) {
  const CURLcode code = response.code;
  // A time-out before any connection is more likely to be a firewall.
  return response.HasTransientStatus() || code == CURLE_PARTIAL_FILE || code == CURLE_RECV_ERROR ||
         code == CURLE_SEND_ERROR || code == CURLE_GOT_NOTHING || code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM ||
         (code == CURLE_OPERATION_TIMEDOUT && response.was_connected) ||
         (code == CURLE_SSL_CONNECT_ERROR && !FindTransientErrorLine(response.error).empty());
}

absl::Status WithSubject(const absl::Status& status, absl::string_view subject) {
  return WithMessage(status, absl::StrCat(subject, ": ", status.message()));
}

class Downloader {
 public:
  Downloader(const WorkerConfig& config, const TaskControl& task) : config_(config), task_(task) {}

  // Downloads the file at `url` to `path`, and checks it against its checksum.
  absl::Status GetChecked(const std::string& url, const v1::Origin::Download& download, const fs::path& path) const {
    static const RE2 kDigest(R"(\b([0-9a-f]{64})\b)", RE2::Latin1);
    std::string expected = download.sha256();
    task_.log.Print("downloading " + url);
    if (expected.empty() && download.components().empty()) {
      RETURN_IF_ERROR(WithSubject(Get(url + ".sha256", path).status(), "its .sha256 file"));
      if (!RE2::PartialMatch(LowerAndTrim(DecodeTextFile(ReadFile(path, 4096).value_or(""))), kDigest, &expected))
        return BuildFailure("its .sha256 file holds no checksum");
    }
    ASSIGN_OR_RETURN(const std::string digest, Get(url, path));
    if (expected.empty() || digest == expected) return absl::OkStatus();
    return WithCause(BuildFailure(absl::StrCat("Checksum was ", digest, " but wanted ", expected)),
                     {FailureCause::kChecksumMismatch});
  }

 private:
  // Returns the file's digest.
  absl::StatusOr<std::string> Get(const std::string& url, const fs::path& path) const {
    absl::StatusOr<std::string> digest;
    const auto stream = [&](ByteSink write) { return StreamOnce(url, write); };
    RETURN_IF_ERROR(RetryDownload(task_, [&] { return (digest = WriteAndHash(path, stream)).status(); }));
    return digest;
  }

  absl::Status StreamOnce(const std::string& url, ByteSink write) const {
    HttpClient::Options options = RouteFor(url, config_);
    options.max_redirects = 10;
    options.fail_on_http_error = true;
    options.connect_timeout = absl::Seconds(20);
    options.stall_timeout = absl::Seconds(60);
    int64_t size = 0;
    absl::Status written;
    const auto on_data = [&](int /*status*/, absl::string_view bytes) {
      size += std::ssize(bytes);
      written = size > kMaxDownloadBytes ? BuildFailure("it is over the limit of 32 GiB") : write(bytes);
      return written.ok();
    };
    const auto keep_going = [&](int64_t /*moved_bytes*/) {
      return !task_.stop.cancelled() && SteadyNow() <= task_.deadline;
    };
    const HttpClient::Response response =
        HttpClient(options).Perform({.url = url, .on_data = on_data, .keep_going = keep_going});
    if (response.code == CURLE_OK) return absl::OkStatus();
    if (task_.stop.cancelled()) return absl::CancelledError("stopped");
    RETURN_IF_ERROR(written);
    if (response.code == CURLE_ABORTED_BY_CALLBACK) return BuildFailure("the attempt ran out of time");
    return MayWorkLater(response) ? MarkTransient(BuildFailure(response.error)) : BuildFailure(response.error);
  }

  const WorkerConfig& config_;
  const TaskControl& task_;
};

absl::StatusOr<std::vector<fs::path>> DownloadFrom(const Downloader& downloader, const std::string& url,
                                                   const v1::Origin::Download& download, const std::string& cuda,
                                                   const fs::path& directory) {
  std::vector<fs::path> files = {directory / "0"};
  RETURN_IF_ERROR(downloader.GetChecked(url, download, files.back()));
  if (download.components().empty()) return files;
  ASSIGN_OR_RETURN(const std::vector<v1::Origin::Download> archives,
                   ArchivesInManifest(ReadFile(files.back()).value_or(""), download, cuda));
  files.clear();
  for (const v1::Origin::Download& archive : archives) {
    files.push_back(directory / std::to_string(files.size()));
    const std::string archive_url = url.substr(0, url.rfind('/') + 1) + archive.urls(0);
    RETURN_IF_ERROR(WithSubject(downloader.GetChecked(archive_url, archive, files.back()), archive.urls(0)));
  }
  return files;
}

const google::protobuf::Value& JsonField(const google::protobuf::Value& object, const std::string& name) {
  const auto& members = object.struct_value().fields();
  return members.count(name) > 0 ? members.at(name) : google::protobuf::Value::default_instance();
}

}  // namespace

absl::Status RetryDownload(const TaskControl& task, absl::FunctionRef<absl::Status()> download) {
  const auto wait = [&](const absl::Status& error, absl::Duration pause) {
    if (SteadyNow() + pause > task.deadline) return false;
    task.log.Print(absl::StrCat("trying again in ", absl::FormatDuration(pause), ", after: ", error.message()));
    return !task.stop.Wait(pause);
  };
  absl::Status last;
  const absl::Status status = RetryTransient(
      kMaxDownloadTries, [&] { return last = download(); }, wait);
  if (!status.ok() && task.stop.cancelled()) return absl::CancelledError("stopped");
  return IsTransient(last) ? WithCause(BuildFailure(status.message()), {FailureCause::kServerFault}) : last;
}

absl::Status CombineDownloadFailures(const std::vector<absl::Status>& failures) {
  const auto append = [](std::string* text, const absl::Status& failure) { absl::StrAppend(text, failure.message()); };
  absl::Status combined = BuildFailure(absl::StrJoin(failures, "; ", append));
  for (const absl::Status& failure : failures) {
    for (const FailureCause::Kind kind : {FailureCause::kChecksumMismatch, FailureCause::kServerFault}) {
      if (FindCause(failure, kind)) combined = WithCause(combined, {kind});
    }
  }
  return combined;
}

absl::StatusOr<Downloaded> DownloadPart(const v1::Origin::Download& download, const std::string& cuda,
                                        const fs::path& directory, const WorkerConfig& config,
                                        const TaskControl& task) {
  const Downloader downloader(config, task);
  std::vector<absl::Status> failures;
  for (const std::string& original : download.urls()) {
    for (const std::string& url : config.WithMirrors(original)) {
      absl::StatusOr<std::vector<fs::path>> files = DownloadFrom(downloader, url, download, cuda, directory);
      if (files.ok()) return Downloaded{url, *std::move(files)};
      if (!IsBuildFailure(files.status())) return files.status();
      failures.push_back(WithSubject(files.status(), url));
    }
  }
  return CombineDownloadFailures(failures);
}

absl::StatusOr<std::vector<v1::Origin::Download>> ArchivesInManifest(const std::string& json,
                                                                     const v1::Origin::Download& manifest,
                                                                     const std::string& cuda) {
  google::protobuf::Value root;
  if (!google::protobuf::util::JsonStringToMessage(json, &root).ok()) return BuildFailure("the manifest is not JSON");
  std::vector<v1::Origin::Download> archives;
  for (const std::string& component : manifest.components()) {
    const google::protobuf::Value& platform = JsonField(JsonField(root, component), "linux-x86_64");
    const google::protobuf::Value& variant = JsonField(platform, "cuda" + VersionPrefix(cuda, 1));
    const google::protobuf::Value& file = variant.has_struct_value() ? variant : platform;
    if (JsonField(file, "relative_path").string_value().empty()) continue;
    archives.emplace_back().add_urls(JsonField(file, "relative_path").string_value());
    archives.back().set_sha256(JsonField(file, "sha256").string_value());
    if (!IsSha256Hex(archives.back().sha256())) return BuildFailure("the manifest has no checksum for " + component);
  }
  if (archives.empty()) return BuildFailure("the manifest has no archive for Linux on x86-64");
  return archives;
}

absl::Status TryToReach(const std::string& url, const WorkerConfig& config) {
  HttpClient::Options options = RouteFor(url, config);
  options.timeout = absl::Seconds(10);
  const CURLcode code = HttpClient(options).Perform({.method = HttpClient::Method::kHead, .url = url}).code;
  return code == CURLE_OK ? absl::OkStatus() : absl::UnavailableError(curl_easy_strerror(code));
}

}  // namespace wheelfarm
