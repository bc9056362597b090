// Requests, and the ways to answer one.
#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/base/files.h"
#include "common/http/ranges.h"

namespace wheelfarm {

// Of a query, a form or the cookies. It may hold any bytes.
struct HttpField {
  std::string name;
  std::string value;
  // Of an uploaded file.
  std::string filename;
};
using HttpFields = std::vector<HttpField>;

// The first of that name; empty if there is none.
std::string FieldValue(const HttpFields& fields, absl::string_view name);

struct HttpRequest {
  // HEAD arrives as GET.
  std::string method;
  // Decoded, without the query.
  std::string path;
  HttpFields query;
  HttpFields cookies;
  // The client's, without its port.
  std::string address;
  std::string authorization;
  std::string accept;
  std::string range;
  std::string if_range;
  std::string host;
  std::string origin;
  std::string last_event_id;
  // What the client announced; 0 if it did not.
  int64_t content_length = 0;
};

// A body that is made as it is sent.
class HttpStream {
 public:
  virtual ~HttpStream() = default;
  // Empty if there is nothing yet; it is then asked again in a quarter of a second. OUT_OF_RANGE ends the body, and any
  // other error breaks the connection. Unless it `may_wait` for the disk, it can give UNAVAILABLE, and is then asked
  // on a thread that can.
  virtual absl::StatusOr<std::string> Next(bool may_wait) = 0;
};

int HttpStatusFor(absl::StatusCode code);

struct HttpResponse {
  static HttpResponse Text(int status, absl::string_view text);
  static HttpResponse Html(std::string html);
  static HttpResponse Bytes(std::string bytes);
  static HttpResponse File(Fd file);
  // Of a file that never changes: the range that the request asks for, or else all of it.
  static HttpResponse FileOrRange(Fd file, const std::string& sha256, const HttpRequest& request);
  // The nearest HTTP status, with the message as text.
  static HttpResponse FromStatus(const absl::Status& status);
  static HttpResponse Redirect(int status, const std::string& location);

  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  // Sent instead of `body` if it is valid: whole, or else that range.
  Fd file;
  std::optional<ByteRange> range;
  // The file may have to come from the disk, for which a pool's thread must not wait.
  bool file_may_be_cold = false;
  // Likewise. Only a server with a pool can send one.
  std::unique_ptr<HttpStream> stream;
};

// Takes a request's body. If the client goes away it is destroyed without Finish.
class HttpUpload {
 public:
  virtual ~HttpUpload() = default;
  // False if writing that many more bytes would take long. MakeRoom is then called first, on a thread that can wait.
  // Only a server with a pool can do that.
  virtual bool TryToMakeRoom(std::size_t /*bytes*/) { return true; }
  virtual absl::Status MakeRoom(std::size_t /*bytes*/) { return absl::OkStatus(); }
  // After an error the rest of the body is dropped, and the error is the response.
  virtual absl::Status Write(absl::string_view bytes) = 0;
  virtual HttpResponse Finish() = 0;
};

// Bounds the memory of the forms that one class of callers is sending.
struct FormLimits {
  const int64_t max_bytes_each;
  const int64_t max_bytes_together;
  std::atomic<int64_t> held_bytes = 0;
};

// Work that would hold up the other connections of a pool's thread, and so runs on another.
struct BlockingHandler {
  // Each has threads of its own, so that work waits only behind its like.
  enum Lane { kDisk, kPages, kScans, kChanges, kIndex, kBodies, kLanes };

  Lane lane;
  std::function<HttpResponse(const HttpFields& form)> run;
  // Without these, the request's body is dropped.
  FormLimits* form_limits = nullptr;
};

using HttpReply = std::variant<HttpResponse, std::unique_ptr<HttpUpload>, BlockingHandler>;

}  // namespace wheelfarm
