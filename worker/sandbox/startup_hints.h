#pragma once

#include <absl/strings/string_view.h>

#include <string>

#include "common/base/files.h"

namespace wheelfarm {

// Returns what to do about a sandbox that does not start, judging by bubblewrap's error and the kernel's settings.
std::string StartupHint(absl::string_view bubblewrap_error, const fs::path& settings = "/proc/sys");

}  // namespace wheelfarm
