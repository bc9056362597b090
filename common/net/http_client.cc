#include "common/net/http_client.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "common/net/certificates.h"

namespace wheelfarm {
namespace {

constexpr int64_t kReceiveBufferBytes = 64 << 10;

curl_slist* HeaderList(const std::vector<std::string>& headers) {
  curl_slist* list = curl_slist_append(nullptr, "Expect:");  // Waiting for "100 Continue" would cost a round trip.
  for (const std::string& header : headers) list = curl_slist_append(list, header.c_str());
  return list;
}

CURLM* NewMultiHandle() {
  [[maybe_unused]] static const CURLcode kInitialized = curl_global_init(CURL_GLOBAL_DEFAULT);
  return curl_multi_init();
}

void SetTrust(CURL* curl, const HttpClient::Options& options) {
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, int64_t{!options.skips_verification});
  // libcurl's own default is a path of the system that it was built on.
  const std::string ca_file = options.ca_file.empty() ? SystemCaFile().string() : options.ca_file;
  curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file.empty() ? nullptr : ca_file.c_str());
  if (options.ca_pem.empty()) return;
  curl_blob blob{const_cast<char*>(options.ca_pem.data()), options.ca_pem.size(), CURL_BLOB_COPY};
  curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
  curl_easy_setopt(curl, CURLOPT_CAINFO, nullptr);
  curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
}

void SetProxy(CURL* curl, const HttpClient::Options& options) {
  if (!options.proxy) return;
  curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
  curl_easy_setopt(curl, CURLOPT_PROXY, options.proxy->c_str());
  if (options.proxy_credentials.empty()) return;
  const std::pair<std::string, std::string> login = absl::StrSplit(options.proxy_credentials, absl::MaxSplits(':', 1));
  curl_easy_setopt(curl, CURLOPT_PROXYUSERNAME, login.first.c_str());
  curl_easy_setopt(curl, CURLOPT_PROXYPASSWORD, login.second.c_str());
}

}  // namespace

HttpClient::HttpClient(const Options& options)
    : headers_(HeaderList(options.headers), curl_slist_free_all),
      multi_(NewMultiHandle(), curl_multi_cleanup),
      easy_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = easy_.get();
  SetTrust(curl, options);
  SetProxy(curl, options);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "wheelfarm/" WHEELFARM_VERSION);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, int64_t{options.max_redirects > 0});
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, int64_t{options.max_redirects});
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, int64_t{options.fail_on_http_error});
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, absl::ToInt64Milliseconds(options.timeout));
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, absl::ToInt64Milliseconds(options.connect_timeout));
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, options.stall_timeout > absl::ZeroDuration() ? 100L : 0L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, absl::ToInt64Seconds(options.stall_timeout));
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // Aborting a request must not wait for a silent name server.
#endif
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error_.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
  curl_easy_setopt(curl, CURLOPT_READFUNCTION, Send);
  curl_easy_setopt(curl, CURLOPT_READDATA, this);
  curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, Rewind);
  curl_easy_setopt(curl, CURLOPT_SEEKDATA, this);
}

HttpClient::Response HttpClient::Perform(const Request& request) {
  request_ = &request;
  sent_bytes_ = received_bytes_ = 0;
  error_[0] = '\0';
  CURL* curl = easy_.get();
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);  // This also undoes the method of the request before.
  if (request.method == Method::kHead) curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  if (request.method == Method::kPut) curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
  if (request.method == Method::kPost) curl_easy_setopt(curl, CURLOPT_POST, 1L);
  curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, request.body_bytes);
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, request.body_bytes);

  Response response{.code = Transfer()};
  response.status = Status();
  if (response.code != CURLE_OK) response.error = error_[0] != '\0' ? error_.data() : curl_easy_strerror(response.code);
  curl_off_t connect_time = 0;
  curl_easy_getinfo(curl, CURLINFO_CONNECT_TIME_T, &connect_time);
  response.was_connected = connect_time > 0;
  return response;
}

// curl_easy_perform would notice a wish to abort only once a second.
CURLcode HttpClient::Transfer() {
  if (curl_multi_add_handle(multi_.get(), easy_.get()) != CURLM_OK) return CURLE_FAILED_INIT;
  const absl::Cleanup remove = [&] { curl_multi_remove_handle(multi_.get(), easy_.get()); };
  const auto poll_ms =
      static_cast<int>(std::clamp<int64_t>(absl::ToInt64Milliseconds(request_->poll_interval), 1, 100));
  for (int running = 0;;) {
    if (curl_multi_perform(multi_.get(), &running) != CURLM_OK) return CURLE_FAILED_INIT;
    const bool keep_going = !request_->keep_going || request_->keep_going(sent_bytes_ + received_bytes_);
    if (running == 0) break;
    if (!keep_going) return CURLE_ABORTED_BY_CALLBACK;
    if (curl_multi_poll(multi_.get(), nullptr, 0, poll_ms, nullptr) != CURLM_OK) return CURLE_FAILED_INIT;
  }
  int unread = 0;
  const CURLMsg* outcome = curl_multi_info_read(multi_.get(), &unread);
  return outcome != nullptr ? outcome->data.result : CURLE_FAILED_INIT;
}

int HttpClient::Status() const {
  int64_t status = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
  return static_cast<int>(status);
}

std::size_t HttpClient::Receive(char* bytes, std::size_t /*one*/, std::size_t count, void* self) {
  HttpClient& client = *static_cast<HttpClient*>(self);
  client.received_bytes_ += static_cast<int64_t>(count);
  return !client.request_->on_data || client.request_->on_data(client.Status(), {bytes, count}) ? count : 0;
}

std::size_t HttpClient::Send(char* bytes, std::size_t /*one*/, std::size_t count, void* self) {
  HttpClient& client = *static_cast<HttpClient*>(self);
  const ssize_t size = client.request_->read_body(client.sent_bytes_, bytes, count);
  if (size < 0) return CURL_READFUNC_ABORT;
  client.sent_bytes_ += size;
  return size;
}

int HttpClient::Rewind(void* self, curl_off_t offset, int /*origin*/) {
  static_cast<HttpClient*>(self)->sent_bytes_ = offset;
  return CURL_SEEKFUNC_OK;
}

}  // namespace wheelfarm
