#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/cancellation.h"

namespace wheelfarm {

bool IsInputATerminal();

// Reads an answer from standard input. At a terminal it prints `question`, reads one line, and hides what is typed if
// `is_secret`. Otherwise it reads all the input.
absl::StatusOr<std::string> Prompt(const std::string& question, bool is_secret, const CancellationToken& stop);

}  // namespace wheelfarm
