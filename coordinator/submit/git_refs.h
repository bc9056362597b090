#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace wheelfarm {

// Asks a git server which commit a branch or tag is at now. FAILED_PRECONDITION if it cannot say.
absl::StatusOr<std::string> CommitOfRef(const std::string& url, const std::string& ref);

}  // namespace wheelfarm
