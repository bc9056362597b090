// Reads the secrets that people copy around: tokens, and the invitations with which workers join.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <string>

#include "common/base/files.h"
#include "wheelfarm/worker/invitation.pb.h"

namespace wheelfarm {

// Trims the white space that copying and pasting adds. Returns UNAUTHENTICATED if the rest cannot be a token. The
// message names `origin` and never quotes the text.
absl::StatusOr<std::string> CleanToken(absl::string_view text, absl::string_view origin);

// Replaces everything that looks like one of the farm's tokens with "wf_...", for text that should contain none.
std::string RedactTokens(std::string text);

// Returns INVALID_ARGUMENT if the file cannot be read, and otherwise what CleanToken returns.
absl::StatusOr<std::string> ReadTokenFile(const fs::path& path);

// Encodes an invitation as a single word, which survives a shell, a chat window and a batch script.
std::string FormatInvitation(const worker::Invitation& invitation);

// Finds and decodes an invitation, which may stand among other words or be broken across lines. The error never quotes
// the text.
absl::StatusOr<worker::Invitation> ParseInvitation(const std::string& text);

}  // namespace wheelfarm
