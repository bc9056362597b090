#include "coordinator/cache_tokens.h"

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

// A job's namespace is all hex digits.
std::string NamespaceOf(const std::string& name) { return "own-" + name; }

}  // namespace

absl::Status AdmitCacheTokens(Database& database, CacheGrants& grants) {
  return database.Query("SELECT sha256, name FROM cache_tokens", {}, [&](SqlRow& row) {
    const std::string sha256 = row.Text();
    grants.Admit(sha256, {.name_space = NamespaceOf(row.Text())});
  });
}

absl::StatusOr<v1::CreateCacheTokenResponse> CreateCacheToken(const Farm& farm, const std::string& name) {
  if (!IsPlainName(name) || !IsPlainName(NamespaceOf(name))) {
    return absl::InvalidArgumentError(Quoted(name) +
                                      " cannot name a cache namespace; give 1 to 60 letters, digits, dots or dashes");
  }
  v1::CreateCacheTokenResponse response;
  response.set_token("wf_" + RandomHex(24));
  response.set_url(farm.public_url + "/cache/" + NamespaceOf(name));
  std::string earlier;
  RETURN_IF_ERROR(farm.database.Write([&](Sqlite& sqlite) {
    RETURN_IF_ERROR(sqlite.Query("SELECT sha256 FROM cache_tokens WHERE name = ?", {name},
                                 [&](SqlRow& row) { earlier = row.Text(); }));
    return sqlite.Run("REPLACE INTO cache_tokens (name, sha256) VALUES (?, ?)", {name, Sha256Hex(response.token())});
  }));
  farm.cache_grants.Dismiss(earlier);
  farm.cache_grants.Admit(Sha256Hex(response.token()), {.name_space = NamespaceOf(name)});
  return response;
}

}  // namespace wheelfarm
