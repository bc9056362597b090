#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <string>

#include "common/base/files.h"

namespace wheelfarm {

// Trims what copying and pasting adds. UNAUTHENTICATED if what is left could not be a token; the message names
// `origin` and never the text.
absl::StatusOr<std::string> CleanToken(absl::string_view text, absl::string_view origin);

// With "wf_..." in place of each token that the farm could have made, for text that was meant to hold none.
std::string WithoutTokens(std::string text);

// INVALID_ARGUMENT if the file cannot be read.
absl::StatusOr<std::string> ReadTokenFile(const fs::path& path);

}  // namespace wheelfarm
