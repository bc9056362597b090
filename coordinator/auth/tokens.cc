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
#include "common/net/token_file.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxTokens = 10'000;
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

std::string RoleWord(v1::Token::Role role) { return EnumWord(v1::Token::Role_Name(role)); }

std::string HowToGet(Permission right) {
  switch (right) {
    case Permission::kRead:
      return "this farm's reads are private, so set WHEELFARM_TOKEN to a reader's, or give it to pip as the password";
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
  RETURN_IF_ERROR(database.Query("SELECT sha256, name, role, create_us FROM tokens", {}, [&](SqlRow& row) {
    v1::Token& token = tokens->by_sha256_[row.Text()];
    token.set_name(row.Text());
    if (v1::Token::Role role{}; v1::Token::Role_Parse(row.Text(), &role)) token.set_role(role);
    *token.mutable_create_time() = TimeFromSql(row.Integer());
  }));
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
  return tokens;
}

absl::StatusOr<Caller> Tokens::Identify(absl::string_view authorization) const {
  if (authorization.empty()) return Caller();
  return IdentifyByDigest(Sha256Hex(TokenInHeader(authorization)));
}

absl::StatusOr<Caller> Tokens::IdentifyByDigest(const std::string& sha256) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_sha256_.find(sha256);
  if (found != by_sha256_.end()) return Caller{found->second.name(), found->second.role()};
  return absl::UnauthenticatedError(
      "the coordinator does not know this token, which is mistyped, revoked or another farm's; give WHEELFARM_TOKEN, "
      "or a worker's --token-file, one from 'wheelfarm admin token'");
}

absl::Status Tokens::Require(Permission right, const Caller& caller) const {
  const bool submits = caller.is_administrator() || caller.role == v1::Token::SUBMITTER;
  const bool is_allowed = right == Permission::kRead     ? !is_private_ || submits || caller.role == v1::Token::READER
                          : right == Permission::kSubmit ? submits
                          : right == Permission::kAdminister ? caller.is_administrator()
                                                             : caller.role == v1::Token::WORKER;
  if (is_allowed) return absl::OkStatus();
  if (caller.name.empty()) return absl::UnauthenticatedError("this needs a token; " + HowToGet(right));
  return absl::PermissionDeniedError(
      absl::StrCat("the ", RoleWord(caller.role), " token '", caller.name, "' may not do that; ", HowToGet(right)));
}

absl::Status Tokens::CheckNew(const std::string& name, v1::Token::Role role) const {
  if (WithoutTokens(name) != name)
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
    return absl::FailedPreconditionError(absl::StrCat("'", name, "' has the role ", RoleWord(token.role()),
                                                      "; choose another name",
                                                      FileOf(name).empty() ? ", or revoke that token first" : ""));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::CreateTokenResponse> Tokens::Create(const std::string& name, v1::Token::Role role) {
  const std::lock_guard change(change_mutex_);
  RETURN_IF_ERROR(CheckNew(name, role));
  v1::CreateTokenResponse response;
  response.set_token(NewSecret());
  const std::string sha256 = Sha256Hex(response.token());
  const v1::Token token = TokenOf(name, role, absl::Now());
  const auto store = [&](Sqlite& sqlite) {
    return sqlite.Run("REPLACE INTO tokens (name, role, sha256, create_us) VALUES (?, ?, ?, ?)",
                      {name, v1::Token::Role_Name(role), sha256, SqlTime(token.create_time())});
  };
  const fs::path file = FileOf(name);
  RETURN_IF_ERROR(file.empty() ? database_.Write(store) : WriteFileAtomically(file, response.token() + "\n", 0600));
  response.set_replaced(Forget(name));
  const std::lock_guard lock(mutex_);
  by_sha256_[sha256] = token;
  return response;
}

absl::StatusOr<bool> Tokens::Revoke(const std::string& name) {
  const std::lock_guard change(change_mutex_);
  bool was_known = Forget(name);  // First, so that a full disk cannot keep it alive.
  const auto remove_row = [&](Sqlite& sqlite) {
    return sqlite.Query("DELETE FROM tokens WHERE name = ? RETURNING 1", {name}, [&](SqlRow&) { was_known = true; });
  };
  const fs::path file = FileOf(name);
  absl::Status status = file.empty() ? database_.Write(remove_row) : RemoveTree(file);
  if (!file.empty()) status.Update(SyncDirectory(state_));
  RETURN_IF_ERROR(WithContext(status, "the token is refused only until the coordinator restarts, so revoke it again"));
  return was_known;
}

std::vector<v1::Token> Tokens::List() const {
  std::vector<v1::Token> tokens;
  const std::lock_guard lock(mutex_);
  tokens.reserve(by_sha256_.size());
  for (const auto& [sha256, token] : by_sha256_) tokens.push_back(token);
  absl::c_sort(tokens, [](const v1::Token& a, const v1::Token& b) { return a.name() < b.name(); });
  return tokens;
}

fs::path Tokens::FileOf(const std::string& name) const {
  const bool is_first = absl::c_any_of(kFirstTokens, [&](const auto& first) { return name == first.first; });
  return is_first ? state_ / (name + ".token") : fs::path();
}

bool Tokens::Forget(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return std::erase_if(by_sha256_, [&](const auto& entry) { return entry.second.name() == name; }) > 0;
}

}  // namespace wheelfarm
