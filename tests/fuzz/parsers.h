#pragma once

#include <absl/strings/string_view.h>

namespace wheelfarm {

// Passes the bytes to each hand-written parser that a wheel or a pip client can reach, and returns how many accepted
// them. Aborts if a result is out of bounds, or if an error is anything but a refusal of the input.
int FeedParsers(absl::string_view bytes);

}  // namespace wheelfarm
