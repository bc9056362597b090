// HTTP requests, and the three ways in which a handler can answer one.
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

// One field of a query, a form or the cookies. It may contain any bytes.
struct HttpField {
  std::string name;
  std::string value;
  // This is set only for an uploaded file.
  std::string filename;
};
using HttpFields = std::vector<HttpField>;

// Returns the value of the first field with that name, or an empty string if there is none.
std::string FieldValue(const HttpFields& fields, absl::string_view name);

struct HttpRequest {
  // A HEAD request arrives as GET.
  std::string method;
  bool is_head = false;
  // The path is percent-decoded and excludes the query.
  std::string path;
  HttpFields query;
  HttpFields cookies;
  // The client's IP address, without its port.
  std::string address;
  std::string authorization;
  std::string accept;
  std::string range;
  std::string if_range;
  std::string host;
  std::string origin;
  std::string last_event_id;
  // The length that the client announced, or 0 if it announced none.
  int64_t content_length = 0;
};

// A response body that is produced while it is being sent.
class HttpStream {
 public:
  virtual ~HttpStream() = default;
  // Returns the next chunk. If the chunk is empty, the server asks again in a quarter of a second. OUT_OF_RANGE ends
  // the body, and any other error breaks the connection. Unless `may_wait` allows waiting for the disk, the stream may
  // return UNAVAILABLE, and the server then asks again on a thread that can wait.
  virtual absl::StatusOr<std::string> Next(bool may_wait) = 0;
};

int HttpStatusFor(absl::StatusCode code);

struct HttpResponse {
  static HttpResponse Text(int status, absl::string_view text);
  static HttpResponse Html(std::string html);
  static HttpResponse Bytes(std::string bytes);
  static HttpResponse File(Fd file);
  // Serves a file that never changes: either the range that the request asks for, or all of it.
  static HttpResponse FileOrRange(Fd file, const std::string& sha256, const HttpRequest& request);
  // Uses the nearest HTTP status, and the error's message as the body.
  static HttpResponse FromStatus(const absl::Status& status);
  static HttpResponse Redirect(int status, const std::string& location);

  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  // If `file` is valid, it is sent instead of `body`: either whole, or only `range`.
  Fd file;
  std::optional<ByteRange> range;
  // The file may not be in the page cache, so the server's event threads must not wait for it.
  bool file_may_be_cold = false;
  // If `stream` is set, it is sent instead of `body`. Only a server with Threads::kPool can send one.
  std::unique_ptr<HttpStream> stream;
};

// Receives a request's body. If the client disconnects, the upload is destroyed without a call of Finish.
class HttpUpload {
 public:
  virtual ~HttpUpload() = default;
  // TryReserveSpace returns false if writing that many more bytes would block. The server then first calls
  // ReserveSpace, on a thread that can wait. Only a server with Threads::kPool can do that.
  virtual bool TryReserveSpace(std::size_t /*bytes*/) { return true; }
  virtual absl::Status ReserveSpace(std::size_t /*bytes*/) { return absl::OkStatus(); }
  // After an error the rest of the body is dropped, and the error is the response.
  virtual absl::Status Write(absl::string_view bytes) = 0;
  virtual HttpResponse Finish() = 0;
};

// Bounds the memory that the forms of one class of callers may take while they arrive.
struct FormLimits {
  const int64_t max_bytes_each;
  const int64_t max_bytes_together;
  std::atomic<int64_t> buffered_bytes = 0;
};

// A handler that would delay the other connections of an event thread, and so runs on a separate thread.
struct BlockingHandler {
  // Each lane has its own threads, so that a request waits only behind requests of its own kind.
  enum Lane { kDisk, kPages, kScans, kChanges, kIndex, kBodies, kLanes };

  Lane lane;
  std::function<HttpResponse(const HttpFields& form)> run;
  // If this is null, the request's body is dropped.
  FormLimits* form_limits = nullptr;
};

using HttpReply = std::variant<HttpResponse, std::unique_ptr<HttpUpload>, BlockingHandler>;

}  // namespace wheelfarm
