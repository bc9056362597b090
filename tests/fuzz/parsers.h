#pragma once

#include <absl/strings/string_view.h>

namespace wheelfarm {

// Gives the bytes to each parser of Wheelfarm's own that a wheel or a pip can reach, and returns how many took them.
// It aborts if an answer is out of bounds, or an error is not a refusal.
int FeedParsers(absl::string_view bytes);

}  // namespace wheelfarm
