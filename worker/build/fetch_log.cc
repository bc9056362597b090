#include "worker/build/fetch_log.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>
#include <re2/re2.h>

#include "bazel/workspace_log.pb.h"
#include "common/base/digest.h"

namespace wheelfarm {
namespace {

// The build wrote the log. TensorFlow has some hundred repositories.
constexpr std::size_t kMaxNames = 5000;
constexpr int64_t kMaxLogBytes = 256 << 20;

// Empty if the download has no SHA-256.
template <typename Download>
std::string DigestOf(const Download& download) {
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

}  // namespace

FetchLog FetchLog::Read(const fs::path& path) {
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
        event.has_download() ? DigestOf(event.download()) : DigestOf(event.download_and_extract());
    if (!digest.empty()) {
      log.digests.insert(digest);
    } else if (std::string name;
               (downloads || UsesNetwork(event.execute())) && RE2::FullMatch(event.rule(), kRepository, &name)) {
      log.uncached.insert(name);
    }
  }
  return log;
}

}  // namespace wheelfarm
