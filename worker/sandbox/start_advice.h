#pragma once

#include <absl/strings/string_view.h>

#include <string>

#include "common/base/files.h"

namespace wheelfarm {

// What to do about a sandbox that does not start, from bubblewrap's message and the kernel's settings.
std::string AdviseOnStart(absl::string_view bubblewrap_says, const fs::path& settings = "/proc/sys");

}  // namespace wheelfarm
