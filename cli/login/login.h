#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/cancellation.h"
#include "wheelfarm/v1/command.pb.h"

namespace wheelfarm {

// Finds the farm at `url`, has the user confirm its CA and enter a token, tries them, and stores them. `fingerprint` is
// what the user expects of the CA, or empty to ask at the terminal. No token is sent before the CA is confirmed.
absl::StatusOr<v1::Login> LogIn(const std::string& url, const std::string& fingerprint, const CancellationToken& stop);

}  // namespace wheelfarm
