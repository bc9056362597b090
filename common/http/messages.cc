#include "common/http/messages.h"

#include <absl/strings/str_cat.h>
#include <microhttpd.h>

namespace wheelfarm {

int HttpStatusFor(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kOk:
      return MHD_HTTP_OK;
    case absl::StatusCode::kInvalidArgument:
      return MHD_HTTP_BAD_REQUEST;
    case absl::StatusCode::kUnauthenticated:
      return MHD_HTTP_UNAUTHORIZED;
    case absl::StatusCode::kPermissionDenied:
      return MHD_HTTP_FORBIDDEN;
    case absl::StatusCode::kNotFound:
      return MHD_HTTP_NOT_FOUND;
    case absl::StatusCode::kUnimplemented:
      return MHD_HTTP_METHOD_NOT_ALLOWED;
    case absl::StatusCode::kFailedPrecondition:
      return MHD_HTTP_CONFLICT;
    case absl::StatusCode::kResourceExhausted:
      return MHD_HTTP_INSUFFICIENT_STORAGE;
    default:
      return MHD_HTTP_INTERNAL_SERVER_ERROR;
  }
}

std::string FieldValue(const HttpFields& fields, absl::string_view name) {
  for (const HttpField& field : fields) {
    if (field.name == name) return field.value;
  }
  return "";
}

HttpResponse HttpResponse::Text(int status, absl::string_view text) {
  return {status, {{"Content-Type", "text/plain; charset=utf-8"}}, absl::StrCat(text, "\n"), Fd()};
}

HttpResponse HttpResponse::Html(std::string html) {
  return {MHD_HTTP_OK, {{"Content-Type", "text/html; charset=utf-8"}}, std::move(html), Fd()};
}

HttpResponse HttpResponse::Bytes(std::string bytes) {
  return {MHD_HTTP_OK, {{"Content-Type", "application/octet-stream"}}, std::move(bytes), Fd()};
}

HttpResponse HttpResponse::File(Fd file) {
  return {MHD_HTTP_OK, {{"Content-Type", "application/octet-stream"}}, "", std::move(file)};
}

HttpResponse HttpResponse::FileOrRange(Fd file, const std::string& sha256, const HttpRequest& request) {
  const absl::StatusOr<int64_t> size = FileSize(file);
  if (!size.ok()) return FromStatus(size.status());
  const std::string tag = "\"" + sha256 + "\"";
  HttpResponse response = File(std::move(file));
  if (request.if_range.empty() || request.if_range == tag) response.range = ParseRange(request.range, *size);
  if (const std::optional<ByteRange> range = response.range; range && range->size == 0) {
    response = Text(MHD_HTTP_RANGE_NOT_SATISFIABLE, "the range is past the file's end");
    response.headers["Content-Range"] = absl::StrCat("bytes */", *size);
  } else if (range) {
    response.status = MHD_HTTP_PARTIAL_CONTENT;
    response.headers["Content-Range"] =
        absl::StrCat("bytes ", range->offset, "-", range->offset + range->size - 1, "/", *size);
  }
  response.headers["Accept-Ranges"] = "bytes";
  response.headers["ETag"] = tag;
  return response;
}

HttpResponse HttpResponse::FromStatus(const absl::Status& status) {
  HttpResponse response = Text(HttpStatusFor(status.code()), status.message());
  if (absl::IsUnauthenticated(status)) response.headers["WWW-Authenticate"] = "Basic realm=\"wheelfarm\"";
  return response;
}

HttpResponse HttpResponse::Redirect(int status, const std::string& location) {
  HttpResponse response = Text(status, "moved");
  response.headers["Location"] = location;
  return response;
}

}  // namespace wheelfarm
