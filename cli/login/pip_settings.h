// Edits the text of pip's config file and of .netrc, and leaves every other line as it is. `pip config set` drops
// comments, so what was changed is recognised by its value.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

namespace wheelfarm {

// Returns the value of each `cert` key in the config, in order.
std::vector<std::string> PipCertSettings(const std::string& config);

// Gives the `cert` keys those values, in order. A key whose value is empty is removed.
std::string WithPipCertSettings(const std::string& config, const std::vector<std::string>& values);

// Adds a `cert` key with no value to the section [global], unless that has one.
std::string WithGlobalCertKey(std::string config);

// Makes `token` the host's password. It is an error if the host has a password that is not a farm's token.
absl::StatusOr<std::string> NetrcWithToken(std::string netrc, const std::string& host, const std::string& token);

// Removes each entry whose password is `token`.
std::string NetrcWithoutToken(const std::string& netrc, const std::string& token);

}  // namespace wheelfarm
