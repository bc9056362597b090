#include "worker/relay/cache_connection.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

namespace wheelfarm {
namespace {

constexpr int64_t kBufferBytes = 64 << 10;
constexpr int64_t kMaxIgnoredBytes = 1 << 20;

curl_slist* HeadersWith(const std::string& authorization) {
  curl_slist* headers = curl_slist_append(nullptr, "Expect:");
  return authorization.empty() ? headers : curl_slist_append(headers, ("Authorization: " + authorization).c_str());
}

}  // namespace

CacheConnection::CacheConnection(const std::string& authorization, const std::string& ca_pem)
    : headers_(HeadersWith(authorization), curl_slist_free_all),
      multi_(curl_multi_init(), curl_multi_cleanup),
      easy_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = easy_.get();
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_.get());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  if (!ca_pem.empty()) {
    curl_blob blob{const_cast<char*>(ca_pem.data()), ca_pem.size(), CURL_BLOB_COPY};
    curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
    curl_easy_setopt(curl, CURLOPT_CAINFO, nullptr);
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
#if CURL_AT_LEAST_VERSION(7, 87, 0)
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // Ending a call must not wait for a silent name server.
#endif
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
  curl_easy_setopt(curl, CURLOPT_READFUNCTION, Send);
  curl_easy_setopt(curl, CURLOPT_READDATA, this);
  curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, Rewind);
  curl_easy_setopt(curl, CURLOPT_SEEKDATA, this);
}

int CacheConnection::Perform(const Call& call, absl::Duration interval, absl::FunctionRef<bool(int64_t)> go_on) {
  call_ = &call;
  sent_bytes_ = moved_bytes_ = 0;
  CURL* curl = easy_.get();
  curl_easy_setopt(curl, CURLOPT_URL, call.url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
  if (call.upload != nullptr) {
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, call.upload->size_bytes());
  } else if (call.download == nullptr) {
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  }
  if (curl_multi_add_handle(multi_.get(), curl) != CURLM_OK) return 0;
  const absl::Cleanup remove = [&] { curl_multi_remove_handle(multi_.get(), curl); };
  const int interval_ms = static_cast<int>(std::clamp<int64_t>(absl::ToInt64Milliseconds(interval), 1, 100));
  for (int running = 0;;) {
    if (curl_multi_perform(multi_.get(), &running) != CURLM_OK) return 0;
    const bool may_go_on = go_on(moved_bytes_);
    if (running == 0) break;
    if (!may_go_on || curl_multi_poll(multi_.get(), nullptr, 0, interval_ms, nullptr) != CURLM_OK) return 0;
  }
  int unread = 0;
  const CURLMsg* outcome = curl_multi_info_read(multi_.get(), &unread);
  // A server that refuses an upload may hang up before the end of it.
  return (outcome != nullptr && outcome->data.result == CURLE_OK) || Status() >= 400 ? Status() : 0;
}

int CacheConnection::Status() const {
  int64_t status = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
  return static_cast<int>(status);
}

std::size_t CacheConnection::Receive(char* bytes, std::size_t /*one*/, std::size_t count, void* self) {
  CacheConnection& connection = *static_cast<CacheConnection*>(self);
  connection.moved_bytes_ += static_cast<int64_t>(count);
  SpooledBody* download = connection.call_->download;
  if (download != nullptr && connection.Status() == 200) return download->Append({bytes, count}) ? count : 0;
  return connection.moved_bytes_ - connection.sent_bytes_ <= kMaxIgnoredBytes ? count : 0;
}

std::size_t CacheConnection::Send(char* bytes, std::size_t /*one*/, std::size_t count, void* self) {
  CacheConnection& connection = *static_cast<CacheConnection*>(self);
  const ssize_t size = connection.call_->upload->ReadAt(connection.sent_bytes_, bytes, count);
  if (size < 0) return CURL_READFUNC_ABORT;
  connection.sent_bytes_ += size;
  connection.moved_bytes_ += size;
  return size;
}

// libcurl starts again by itself when it finds that the server has closed an idle connection.
int CacheConnection::Rewind(void* self, curl_off_t offset, int /*origin*/) {
  CacheConnection& connection = *static_cast<CacheConnection*>(self);
  connection.sent_bytes_ = connection.moved_bytes_ = offset;
  return CURL_SEEKFUNC_OK;
}

}  // namespace wheelfarm
