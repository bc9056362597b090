// Tokens, sessions, uploads, and who asked for which spec.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>

#include "coordinator/db/database.h"
#include "wheelfarm/v1/access.pb.h"

namespace wheelfarm {

// Returns the stored tokens by the SHA-256 of their secrets.
absl::StatusOr<std::map<std::string, v1::Token>> ReadTokens(Database& database);
// Stores the token, in place of any with its name.
absl::Status SaveToken(Database& database, const v1::Token& token, const std::string& sha256);
// Returns whether a token had the name.
absl::StatusOr<bool> DeleteToken(Database& database, const std::string& name);

// These read and replace the `use_time` of all the tokens, which are given by the SHA-256 of their secrets.
absl::Status ReadTokenUses(Database& database, std::map<std::string, v1::Token>& tokens);
absl::Status SaveTokenUses(Database& database, const std::map<std::string, v1::Token>& tokens);

// What the farm stores of a browser that has signed in.
struct StoredSession {
  std::string token_name;
  std::string token_sha256;
  // Each form that changes something carries this, which another site cannot read.
  std::string form_secret;
  absl::Time end;
};

// Returns the sessions by the SHA-256 of their cookies.
absl::StatusOr<std::map<std::string, StoredSession>> ReadSessions(Database& database);
absl::Status InsertSession(Sqlite& sqlite, const std::string& cookie_sha256, const StoredSession& session);
absl::Status DeleteSession(Sqlite& sqlite, const std::string& cookie_sha256);

// Returns whether the user asked for a job of the spec, or was given its wheel.
absl::StatusOr<bool> UserAskedForSpec(Database& database, const std::string& user, const std::string& spec_id);
absl::StatusOr<bool> IsSpecShared(Database& database, const std::string& spec_id);
absl::Status SetSpecShared(Sqlite& sqlite, const std::string& spec_id, bool is_shared);
// Returns whether the user uploaded the file, or it is an input of a spec that is shared or that the user asked for.
absl::StatusOr<bool> UserKnowsFile(Database& database, const std::string& user, const std::string& sha256);

absl::StatusOr<int64_t> BytesChargedSince(Database& database, const std::string& user, absl::Time since);
// `sha256` is empty for an upload that did not finish.
absl::StatusOr<bool> HasUploadedSince(Sqlite& sqlite, const std::string& user, const std::string& sha256,
                                      absl::Time since);
absl::Status InsertUpload(Sqlite& sqlite, const std::string& user, const std::string& sha256, int64_t charged_bytes,
                          absl::Time now);

}  // namespace wheelfarm
