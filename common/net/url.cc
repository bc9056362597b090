#include "common/net/url.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <curl/curl.h>

#include <memory>

namespace wheelfarm {
namespace {

std::optional<std::string> UrlPart(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) return std::nullopt;
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return text;
}

}  // namespace

std::optional<Url> Url::Parse(absl::string_view text) {
  Url url;
  url.is_https = absl::StartsWithIgnoreCase(text, "https://");
  if (!url.is_https && !absl::StartsWithIgnoreCase(text, "http://")) return std::nullopt;
  // libcurl would forgive a third slash, and would stop reading at a NUL.
  if (absl::StartsWith(text.substr(text.find(':')), ":///") || absl::StrContains(text, '\0')) return std::nullopt;
  const std::unique_ptr<CURLU, void (*)(CURLU*)> owner(curl_url(), curl_url_cleanup);
  CURLU* parsed = owner.get();
  if (curl_url_set(parsed, CURLUPART_URL, std::string(text).c_str(), CURLU_PATH_AS_IS) != CURLUE_OK ||
      !absl::SimpleAtoi(UrlPart(parsed, CURLUPART_PORT, CURLU_DEFAULT_PORT).value_or(""), &url.address.port)) {
    return std::nullopt;
  }
  const std::string host = UrlPart(parsed, CURLUPART_HOST).value_or("");
  url.address.host = std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  url.credentials = UrlPart(parsed, CURLUPART_USER);
  if (const std::optional<std::string> password = UrlPart(parsed, CURLUPART_PASSWORD))
    url.credentials = url.credentials.value_or("") + ":" + *password;
  url.path = UrlPart(parsed, CURLUPART_PATH).value_or("/");
  url.query = UrlPart(parsed, CURLUPART_QUERY).value_or("");
  url.fragment = UrlPart(parsed, CURLUPART_FRAGMENT).value_or("");
  return url;
}

}  // namespace wheelfarm
