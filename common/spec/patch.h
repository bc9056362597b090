#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace wheelfarm {

// A unified diff, with what an editor or a download added taken out again, so that equal patches have equal digests.
// `text` is from DecodeTextFile. INVALID_ARGUMENT, which starts with `name`, if it is no such diff or is cut short.
absl::StatusOr<std::string> CleanPatch(std::string text, const std::string& name);

}  // namespace wheelfarm
