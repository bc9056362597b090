#pragma once

#include <absl/strings/string_view.h>

#include <optional>
#include <string>

#include "common/net/address.h"

namespace wheelfarm {

// An http or https URL, split as libcurl splits it, so that a check of the host and the transfer agree.
struct Url {
  bool is_https = false;
  // "USER:PASSWORD" or "USER", still percent-encoded. It is absent if the URL has no "@" before its host.
  std::optional<std::string> credentials;
  // The port is the scheme's default if the URL names none.
  HostPort address;
  // It starts with a slash, and keeps its percent-encoding and any "." or "..".
  std::string path;
  // Neither includes its "?" or "#". Each is empty if the URL has none.
  std::string query;
  std::string fragment;

  // Returns nothing for another scheme, a missing host, a bad port, or white space. The scheme may be in any case.
  static std::optional<Url> Parse(absl::string_view text);
};

}  // namespace wheelfarm
