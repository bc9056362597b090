#pragma once

#include <absl/functional/function_ref.h>
#include <absl/time/time.h>
#include <curl/curl.h>

#include <memory>
#include <string>

#include "worker/relay/spooled_body.h"

namespace wheelfarm {

// An HTTP connection that stays open between calls. It uses no proxy and follows no redirect. Not thread-safe.
class CacheConnection {
 public:
  struct Call {
    std::string url;
    // Makes it a PUT.
    const SpooledBody* upload = nullptr;
    // Takes the body of a 200. With neither, it is a HEAD.
    SpooledBody* download = nullptr;
  };

  // Over https it trusts only `ca_pem`, or the system's authorities if that is empty.
  CacheConnection(const std::string& authorization, const std::string& ca_pem);

  // The HTTP status, or 0 if there was no whole answer. `go_on` is given the bytes moved so far, at least once every
  // `interval`, and may end the call.
  int Perform(const Call& call, absl::Duration interval, absl::FunctionRef<bool(int64_t)> go_on);

 private:
  static std::size_t Receive(char* bytes, std::size_t one, std::size_t count, void* self);
  static std::size_t Send(char* bytes, std::size_t one, std::size_t count, void* self);
  static int Rewind(void* self, curl_off_t offset, int origin);
  int Status() const;

  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_;
  std::unique_ptr<CURL, void (*)(CURL*)> easy_;
  const Call* call_ = nullptr;
  int64_t sent_bytes_ = 0;
  int64_t moved_bytes_ = 0;
};

}  // namespace wheelfarm
