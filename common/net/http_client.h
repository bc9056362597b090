#pragma once

#include <absl/strings/string_view.h>
#include <absl/time/time.h>
#include <curl/curl.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace wheelfarm {

// Makes HTTP requests with libcurl, and keeps the connection open between them. It is not thread-safe.
class HttpClient {
 public:
  struct Options {
    // Each is a line such as "Authorization: Bearer x".
    std::vector<std::string> headers;
    // With both empty it trusts the system's authorities. With `ca_pem` it trusts nothing else.
    std::string ca_file;
    std::string ca_pem;
    // Accepts any certificate. Nothing secret may be sent, and nothing that is received may be believed.
    bool skips_verification = false;
    // HOST:PORT, or empty for none. If it is absent, the environment's proxy variables apply.
    std::optional<std::string> proxy;
    // "USER:PASSWORD", not percent-encoded.
    std::string proxy_credentials;
    int max_redirects = 0;
    // Ends a request at a status of 400 or more, with the error "The requested URL returned error: <status>".
    bool fail_on_http_error = false;
    // Zero leaves libcurl's default: five minutes to connect, and no other limit.
    absl::Duration timeout;
    absl::Duration connect_timeout;
    // A transfer fails if it moves under 100 bytes a second for this long.
    absl::Duration stall_timeout;
  };

  enum class Method { kGet, kHead, kPost, kPut };

  struct Request {
    Method method = Method::kGet;
    std::string url;
    // The body of a POST or PUT. `read_body` copies part of it into `buffer` and returns how many bytes, or -1 to
    // abort. It may be asked for the same offset again, if the server has closed an idle connection.
    int64_t body_bytes = 0;
    std::function<ssize_t(int64_t offset, char* buffer, std::size_t size)> read_body;
    // Takes each piece of the response's body, with the response's status. Returning false aborts the request.
    std::function<bool(int status, absl::string_view bytes)> on_data;
    // Is given the bytes moved so far, at least once every `poll_interval`. Returning false aborts the request.
    std::function<bool(int64_t moved_bytes)> keep_going;
    absl::Duration poll_interval = absl::Milliseconds(100);
  };

  struct Response {
    // It is zero if no status line arrived, and may be set even if the transfer then failed.
    int status = 0;
    // CURLE_ABORTED_BY_CALLBACK if `keep_going` aborted the request.
    CURLcode code = CURLE_OK;
    // libcurl's description of `code`, which may name the host.
    std::string error;
    bool was_connected = false;

    // Returns whether the server's status says that the same request may work later.
    bool HasTransientStatus() const { return status >= 500 || status == 408 || status == 429; }
  };

  explicit HttpClient(const Options& options);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;

  Response Perform(const Request& request);

 private:
  static std::size_t Receive(char* bytes, std::size_t one, std::size_t count, void* self);
  static std::size_t Send(char* bytes, std::size_t one, std::size_t count, void* self);
  static int Rewind(void* self, curl_off_t offset, int origin);
  CURLcode Transfer();
  int Status() const;

  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_;
  std::unique_ptr<CURL, void (*)(CURL*)> easy_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  const Request* request_ = nullptr;
  int64_t sent_bytes_ = 0;
  int64_t received_bytes_ = 0;
};

}  // namespace wheelfarm
