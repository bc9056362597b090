// Edits the text of pip's config file and of .netrc, and leaves every other line as it is.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/files.h"

namespace wheelfarm {

// Returns the file that the config's `cert` names, or an empty string.
std::string PipCertSetting(const std::string& config);

// Makes `bundle` the config's `cert`. An earlier value stays in a comment.
std::string PipConfigWithBundle(std::string config, const fs::path& bundle);

// Undoes PipConfigWithBundle, if that was given `bundle`. An empty path stands for any bundle.
std::string PipConfigWithoutBundle(std::string config, const fs::path& bundle);

// Makes `token` the host's password. It is an error if the host has a password that is not a farm's token.
absl::StatusOr<std::string> NetrcWithToken(std::string netrc, const std::string& host, const std::string& token);

// Removes the entry that NetrcWithToken made for `token`.
std::string NetrcWithoutToken(std::string netrc, const std::string& token);

}  // namespace wheelfarm
