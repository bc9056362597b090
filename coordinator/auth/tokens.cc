#include "coordinator/auth/tokens.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/credentials.h"
#include "coordinator/db/access_records.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxTokens = 10'000;
constexpr absl::Duration kMaxTokenLife = absl::Hours(100 * 365 * 24);
constexpr std::pair<const char*, v1::Token::Role> kFirstTokens[] = {{"admin", v1::Token::ADMINISTRATOR},
                                                                    {"worker", v1::Token::WORKER}};

std::string NewSecret() { return "wf_" + RandomHex(24); }

v1::Token TokenOf(const std::string& name, v1::Token::Role role, absl::Time time) {
  v1::Token token;
  token.set_name(name);
  token.set_role(role);
  *token.mutable_create_time() = ToTimestamp(time);
  return token;
}

absl::Time ExpiryOfToken(const v1::Token& token) {
  return token.has_expire_time() ? FromTimestamp(token.expire_time()) : absl::InfiniteFuture();
}

std::string FormatRole(v1::Token::Role role) { return FormatEnumName(v1::Token::Role_Name(role)); }

std::string HowToGet(Permission permission) {
  switch (permission) {
    case Permission::kRead:
      return "this farm's reads are private, so run 'wheelfarm login', or set WHEELFARM_TOKEN to a reader's and give "
             "it to pip as the password";
    case Permission::kSubmit:
      return "set WHEELFARM_TOKEN to a submitter's, from 'wheelfarm admin token', or to the coordinator's admin.token";
    case Permission::kAdminister:
      return "set WHEELFARM_TOKEN to an administrator's, such as the coordinator's admin.token";
    case Permission::kWork:
      return "give --token-file a worker's, such as the coordinator's worker.token";
  }
  return "";
}

}  // namespace

std::string TokenInHeader(absl::string_view authorization) {
  const std::pair<absl::string_view, absl::string_view> words = absl::StrSplit(authorization, absl::MaxSplits(' ', 1));
  const absl::string_view value = absl::StripAsciiWhitespace(words.second);
  if (absl::EqualsIgnoreCase(words.first, "Bearer")) return std::string(value);
  std::string pair;
  if (!absl::EqualsIgnoreCase(words.first, "Basic") || !absl::Base64Unescape(value, &pair)) return "";
  // A URL such as https://TOKEN@HOST has it as the user.
  return pair.ends_with(':') ? pair.substr(0, pair.size() - 1) : pair.substr(pair.find(':') + 1);
}

absl::StatusOr<std::unique_ptr<Tokens>> Tokens::Open(const fs::path& state, Database& database, bool is_private) {
  std::unique_ptr<Tokens> tokens(new Tokens(state, database, is_private));
  const MutexLock lock(tokens->mutex_);
  ASSIGN_OR_RETURN(tokens->by_sha256_, ReadTokens(database));
  for (const auto& [name, role] : kFirstTokens) {
    const fs::path path = tokens->FileOf(name);
    if (!PathExists(path)) RETURN_IF_ERROR(WriteFileAtomically(path, NewSecret() + "\n", 0600));
    const absl::StatusOr<std::string> secret = ReadTokenFile(path);
    struct stat file {};
    if (!secret.ok() || stat(path.c_str(), &file) != 0 ||
        !tokens->by_sha256_.emplace(Sha256Hex(*secret), TokenOf(name, role, absl::FromTimeT(file.st_mtime))).second) {
      return absl::InvalidArgumentError(path.string() +
                                        " does not hold a token of its own; delete it to have a new one made");
    }
  }
  RETURN_IF_ERROR(ReadTokenUses(database, tokens->by_sha256_));
  return tokens;
}

absl::StatusOr<Caller> Tokens::Identify(absl::string_view authorization) const {
  if (authorization.empty()) return Caller();
  return IdentifyByDigest(Sha256Hex(TokenInHeader(authorization)));
}

absl::StatusOr<Caller> Tokens::IdentifyByDigest(const std::string& sha256) const {
  const MutexLock lock(mutex_);
  const auto found = by_sha256_.find(sha256);
  if (found == by_sha256_.end()) {
    return absl::UnauthenticatedError(
        "the coordinator does not know this token, which is mistyped, revoked or another farm's; give WHEELFARM_TOKEN, "
        "'wheelfarm login' or a worker's --token-file one from 'wheelfarm admin token'");
  }
  v1::Token& token = found->second;
  const absl::Time now = absl::Now();
  if (ExpiryOfToken(token) <= now) {
    return absl::UnauthenticatedError(
        absl::StrCat("the token '", token.name(), "' expired on ",
                     absl::FormatTime("%Y-%m-%d at %H:%M UTC", ExpiryOfToken(token), absl::UTCTimeZone()),
                     "; ask an administrator for a new one, which 'wheelfarm admin token' makes"));
  }
  *token.mutable_use_time() = ToTimestamp(now);
  has_unsaved_uses_ = true;
  return Caller{token.name(), token.role()};
}

std::string Tokens::NameOf(const std::string& secret) const {
  const MutexLock lock(mutex_);
  const auto found = by_sha256_.find(Sha256Hex(absl::StripAsciiWhitespace(secret)));
  return found == by_sha256_.end() ? "" : found->second.name();
}

absl::Status Tokens::Require(Permission permission, const Caller& caller) const {
  const bool submits = caller.is_administrator() || caller.role == v1::Token::SUBMITTER;
  const bool is_allowed = permission == Permission::kRead ? !is_private_ || submits || caller.role == v1::Token::READER
                          : permission == Permission::kSubmit     ? submits
                          : permission == Permission::kAdminister ? caller.is_administrator()
                                                                  : caller.role == v1::Token::WORKER;
  if (is_allowed) return absl::OkStatus();
  if (caller.name.empty()) return absl::UnauthenticatedError("this needs a token; " + HowToGet(permission));
  return absl::PermissionDeniedError(absl::StrCat("the ", FormatRole(caller.role), " token '", caller.name,
                                                  "' may not do that; ", HowToGet(permission)));
}

absl::Status Tokens::CheckNew(const std::string& name, v1::Token::Role role) const {
  if (RedactTokens(name) != name)
    return absl::InvalidArgumentError("that is a token, not a name; give its holder's name");
  if (!IsValidName(name) || !IsValidName(OwnNamespace(name)))
    return absl::InvalidArgumentError(Quoted(name) +
                                      " cannot name a token; give 1 to 60 letters, digits, dots or dashes");
  if (role == v1::Token::ROLE_UNSPECIFIED || !v1::Token::Role_IsValid(role))
    return absl::InvalidArgumentError("a token needs a role: reader, submitter, worker, administrator or cache");
  std::vector<v1::Token> taken = List();
  const std::size_t others = absl::c_count_if(taken, [&](const v1::Token& token) { return token.name() != name; });
  if (others >= kMaxTokens)
    return absl::FailedPreconditionError(
        absl::StrCat("the farm has its limit of ", kMaxTokens, " tokens; revoke some"));
  for (const auto& [first_name, first_role] : kFirstTokens) taken.push_back(TokenOf(first_name, first_role, {}));
  for (const v1::Token& token : taken) {
    if (token.name() != name || token.role() == role) continue;
    return absl::FailedPreconditionError(absl::StrCat("'", name, "' has the role ", FormatRole(token.role()),
                                                      "; choose another name",
                                                      FileOf(name).empty() ? ", or revoke that token first" : ""));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::CreateTokenResponse> Tokens::Create(const std::string& name, v1::Token::Role role,
                                                       absl::Time expiry) {
  const MutexLock change(change_mutex_);
  RETURN_IF_ERROR(CheckNew(name, role));
  v1::CreateTokenResponse response;
  response.set_token(NewSecret());
  const std::string sha256 = Sha256Hex(response.token());
  v1::Token token = TokenOf(name, role, absl::Now());
  const fs::path file = FileOf(name);
  if (expiry != absl::InfiniteFuture()) {
    if (!file.empty())
      return absl::InvalidArgumentError("the token '" + name +
                                        "' cannot expire; choose another name for one that does");
    if (expiry <= absl::Now() || expiry > absl::Now() + kMaxTokenLife)
      return absl::InvalidArgumentError("a token's expiry must be in the future, and within 100 years");
    *token.mutable_expire_time() = ToTimestamp(expiry);
  }
  RETURN_IF_ERROR(file.empty() ? SaveToken(database_, token, sha256)
                               : WriteFileAtomically(file, response.token() + "\n", 0600));
  response.set_replaced(Forget(name));
  const MutexLock lock(mutex_);
  by_sha256_[sha256] = token;
  return response;
}

absl::StatusOr<bool> Tokens::Revoke(const std::string& name) {
  const MutexLock change(change_mutex_);
  const bool was_known = Forget(name);  // This comes first, so that a full disk cannot keep the token alive.
  const fs::path file = FileOf(name);
  const absl::StatusOr<bool> was_stored = file.empty() ? DeleteToken(database_, name) : false;
  absl::Status status = file.empty() ? was_stored.status() : RemoveTree(file);
  if (!file.empty()) status.Update(SyncDirectory(state_));
  RETURN_IF_ERROR(WithContext(status, "the token is refused only until the coordinator restarts, so revoke it again"));
  return was_known || *was_stored;
}

std::vector<v1::Token> Tokens::List() const {
  std::vector<v1::Token> tokens;
  const MutexLock lock(mutex_);
  tokens.reserve(by_sha256_.size());
  for (const auto& [sha256, token] : by_sha256_) tokens.push_back(token);
  absl::c_sort(tokens, [](const v1::Token& a, const v1::Token& b) { return a.name() < b.name(); });
  return tokens;
}

std::vector<std::string> Tokens::ExpiredBetween(absl::Time from, absl::Time to) const {
  std::vector<std::string> names;
  const MutexLock lock(mutex_);
  for (const auto& [sha256, token] : by_sha256_) {
    if (from < ExpiryOfToken(token) && ExpiryOfToken(token) <= to) names.push_back(token.name());
  }
  return names;
}

absl::Status Tokens::SaveUses() {
  std::map<std::string, v1::Token> tokens;
  if (const MutexLock lock(mutex_); std::exchange(has_unsaved_uses_, false)) tokens = by_sha256_;
  return tokens.empty() ? absl::OkStatus() : SaveTokenUses(database_, tokens);
}

fs::path Tokens::FileOf(const std::string& name) const {
  const bool is_first = absl::c_any_of(kFirstTokens, [&](const auto& first) { return name == first.first; });
  return is_first ? state_ / (name + ".token") : fs::path();
}

bool Tokens::Forget(const std::string& name) {
  const MutexLock lock(mutex_);
  return std::erase_if(by_sha256_, [&](const auto& entry) { return entry.second.name() == name; }) > 0;
}

}  // namespace wheelfarm
