// Validates the patches that users submit.
#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace wheelfarm {

// Normalises a unified diff by removing what an editor or a download added, so that equal patches have equal digests.
// `text` must come from DecodeTextFile. If the text is not a diff or is cut short, returns INVALID_ARGUMENT with a
// message that starts with `name`.
absl::StatusOr<std::string> CleanPatch(std::string text, const std::string& name);

}  // namespace wheelfarm
