#include "coordinator/db/access_records.h"

#include <absl/algorithm/container.h>

#include "common/base/status.h"
#include "common/spec/identity.h"

namespace wheelfarm {

absl::StatusOr<std::map<std::string, v1::Token>> ReadTokens(Database& database) {
  std::map<std::string, v1::Token> tokens;
  RETURN_IF_ERROR(database.Query("SELECT sha256, name, role, create_us, expire_us FROM tokens", {}, [&](SqlRow& row) {
    v1::Token& token = tokens[row.Text()];
    token.set_name(row.Text());
    if (v1::Token::Role role{}; v1::Token::Role_Parse(row.Text(), &role)) token.set_role(role);
    *token.mutable_create_time() = TimeFromSql(row.Integer());
    if (const int64_t expire_us = row.Integer(); expire_us != 0) *token.mutable_expire_time() = TimeFromSql(expire_us);
  }));
  return tokens;
}

absl::Status SaveToken(Database& database, const v1::Token& token, const std::string& sha256) {
  return database.Write([&](Sqlite& sqlite) {
    return sqlite.Run("REPLACE INTO tokens (name, role, sha256, create_us, expire_us) VALUES (?, ?, ?, ?, ?)",
                      {token.name(), v1::Token::Role_Name(token.role()), sha256, SqlTime(token.create_time()),
                       SqlTime(token.expire_time())});
  });
}

absl::StatusOr<bool> DeleteToken(Database& database, const std::string& name) {
  bool was_stored = false;
  RETURN_IF_ERROR(database.Write([&](Sqlite& sqlite) {
    return sqlite.Query("DELETE FROM tokens WHERE name = ? RETURNING 1", {name}, [&](SqlRow&) { was_stored = true; });
  }));
  return was_stored;
}

absl::Status ReadTokenUses(Database& database, std::map<std::string, v1::Token>& tokens) {
  return database.Query("SELECT sha256, use_us FROM token_uses", {}, [&](SqlRow& row) {
    if (const auto found = tokens.find(row.Text()); found != tokens.end())
      *found->second.mutable_use_time() = TimeFromSql(row.Integer());
  });
}

absl::Status SaveTokenUses(Database& database, const std::map<std::string, v1::Token>& tokens) {
  return database.Write([&](Sqlite& sqlite) {
    RETURN_IF_ERROR(sqlite.RunScript("DELETE FROM token_uses"));
    for (const auto& [sha256, token] : tokens) {
      if (token.has_use_time())
        RETURN_IF_ERROR(sqlite.Run("INSERT INTO token_uses VALUES (?, ?)", {sha256, SqlTime(token.use_time())}));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::map<std::string, StoredSession>> ReadSessions(Database& database) {
  std::map<std::string, StoredSession> sessions;
  RETURN_IF_ERROR(database.Query("SELECT cookie_sha256, token_name, token_sha256, form_secret, end_us FROM sessions",
                                 {}, [&](SqlRow& row) {
                                   StoredSession& session = sessions[row.Text()];
                                   session = {row.Text(), row.Text(), row.Text(), absl::FromUnixMicros(row.Integer())};
                                 }));
  return sessions;
}

absl::Status InsertSession(Sqlite& sqlite, const std::string& cookie_sha256, const StoredSession& session) {
  return sqlite.Run(
      "INSERT INTO sessions VALUES (?, ?, ?, ?, ?)",
      {cookie_sha256, session.token_name, session.token_sha256, session.form_secret, absl::ToUnixMicros(session.end)});
}

absl::Status DeleteSession(Sqlite& sqlite, const std::string& cookie_sha256) {
  return sqlite.Run("DELETE FROM sessions WHERE cookie_sha256 = ?", {cookie_sha256});
}

absl::StatusOr<bool> UserAskedForSpec(Database& database, const std::string& user, const std::string& spec_id) {
  return database.HasRow(
      "SELECT 1 FROM jobs WHERE spec_id = ?1 AND (EXISTS (SELECT 1 FROM askers WHERE job_id = jobs.id AND user = ?2) "
      "OR EXISTS (SELECT 1 FROM reuses WHERE job_id = jobs.id AND user = ?2))",
      {spec_id, user});
}

absl::StatusOr<bool> IsSpecShared(Database& database, const std::string& spec_id) {
  return database.HasRow("SELECT 1 FROM specs WHERE id = ? AND shared", {spec_id});
}

absl::Status SetSpecShared(Sqlite& sqlite, const std::string& spec_id, bool is_shared) {
  return sqlite.Run("UPDATE specs SET shared = ? WHERE id = ?", {static_cast<int64_t>(is_shared), spec_id});
}

absl::StatusOr<bool> UserKnowsFile(Database& database, const std::string& user, const std::string& sha256) {
  ASSIGN_OR_RETURN(bool knows, database.HasRow("SELECT 1 FROM uploads WHERE user = ? AND sha256 = ?", {user, sha256}));
  if (knows) return true;
  const auto check_inputs = [&](SqlRow& row) {
    v1::Spec spec;
    row.Message(&spec);
    knows = knows || absl::c_linear_search(StoredInputs(spec), sha256);
  };
  RETURN_IF_ERROR(
      database.Query("SELECT spec FROM specs WHERE instr(spec, CAST(?1 AS BLOB)) AND (shared OR EXISTS "
                     "(SELECT 1 FROM jobs JOIN askers ON job_id = jobs.id WHERE spec_id = specs.id AND user = ?2))",
                     {sha256, user}, check_inputs));
  return knows;
}

absl::StatusOr<int64_t> BytesChargedSince(Database& database, const std::string& user, absl::Time since) {
  return database.QueryInteger("SELECT sum(charged_bytes) FROM uploads WHERE user = ? AND time_us > ?",
                               {user, absl::ToUnixMicros(since)});
}

absl::StatusOr<bool> HasUploadedSince(Sqlite& sqlite, const std::string& user, const std::string& sha256,
                                      absl::Time since) {
  ASSIGN_OR_RETURN(const int64_t count,
                   sqlite.QueryInteger("SELECT count(*) FROM uploads WHERE user = ? AND sha256 = ? AND time_us > ?",
                                       {user, sha256, absl::ToUnixMicros(since)}));
  return count > 0;
}

absl::Status InsertUpload(Sqlite& sqlite, const std::string& user, const std::string& sha256, int64_t charged_bytes,
                          absl::Time now) {
  return sqlite.Run("INSERT INTO uploads (user, sha256, charged_bytes, time_us) VALUES (?, ?, ?, ?)",
                    {user, sha256, charged_bytes, absl::ToUnixMicros(now)});
}

}  // namespace wheelfarm
