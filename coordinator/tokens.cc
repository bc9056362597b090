#include "coordinator/tokens.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/token_file.h"

namespace wheelfarm {
namespace {

const char* FileOf(Role role) { return role == Role::kWorker ? "worker.token" : "admin.token"; }

}  // namespace

std::string TokenInHeader(absl::string_view authorization) {
  const std::pair<absl::string_view, absl::string_view> words = absl::StrSplit(authorization, absl::MaxSplits(' ', 1));
  const absl::string_view value = absl::StripAsciiWhitespace(words.second);
  if (absl::EqualsIgnoreCase(words.first, "Bearer")) return std::string(value);
  std::string pair;
  if (!absl::EqualsIgnoreCase(words.first, "Basic") || !absl::Base64Unescape(value, &pair)) return "";
  return pair.substr(pair.find(':') + 1);
}

absl::StatusOr<Tokens> Tokens::LoadOrCreate(const fs::path& directory) {
  Tokens tokens;
  for (const Role role : {Role::kAdmin, Role::kWorker}) {
    const fs::path path = directory / FileOf(role);
    if (!PathExists(path)) RETURN_IF_ERROR(WriteFileAtomically(path, "wf_" + RandomHex(24) + "\n", 0600));
    const absl::StatusOr<std::string> token = ReadTokenFile(path);
    if (!token.ok() || !tokens.role_by_sha256_.emplace(Sha256Hex(*token), role).second) {
      return absl::InvalidArgumentError(path.string() +
                                        " does not hold a token of its own; delete it to have a new one made");
    }
  }
  return tokens;
}

absl::Status Tokens::Require(Role needed, absl::string_view authorization) const {
  if (authorization.empty() && needed == Role::kAnyone) return absl::OkStatus();
  const auto found = role_by_sha256_.find(Sha256Hex(TokenInHeader(authorization)));
  if (found != role_by_sha256_.end() && (needed == Role::kAnyone || found->second == needed)) return absl::OkStatus();

  const std::string fix = absl::StrCat("; use the one in the coordinator's ", FileOf(needed),
                                       needed == Role::kWorker ? " (--token-file)" : " (set WHEELFARM_TOKEN to it)");
  if (authorization.empty()) return absl::UnauthenticatedError("this needs a token" + fix);
  if (found == role_by_sha256_.end())
    return absl::UnauthenticatedError("the coordinator does not know this token" + fix);
  return absl::PermissionDeniedError("this token may not do that" + fix);
}

}  // namespace wheelfarm
