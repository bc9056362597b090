// Who may read a user's own code. A job that starts from uploaded patches, a tree or a wheel is private until it is
// shared: its logs, provenance and diagnosis are for those who asked for its spec, and for administrators.
#pragma once

#include <absl/status/status.h>

#include "coordinator/db/caller.h"
#include "coordinator/db/database.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

// These return UNAUTHENTICATED for an anonymous caller, and PERMISSION_DENIED for a user who did not ask for the spec.
absl::Status CheckMayReadCode(Database& database, const Caller& caller, const v1::Job& job);
absl::Status CheckMayReadCode(Database& database, const Caller& caller, const v1::Wheel& wheel);

// Sets the job's `is_private`, and removes from it what this caller may not read.
absl::Status Redact(Database& database, const Caller& caller, v1::Job& job);

// Returns whether the caller asked for the spec or is an administrator, and so may choose who reads its jobs.
absl::StatusOr<bool> HasAskedFor(Database& database, const Caller& caller, const std::string& spec_id);

// Implements ShareJob of farm.proto.
absl::Status Share(Database& database, const Caller& caller, const v1::Job& job, bool is_shared);

// Returns whether the caller's request may name that stored file. Knowing its digest is not enough, since asking for a
// job gives the right to read it.
absl::StatusOr<bool> MayUseFile(Database& database, const Caller& caller, const std::string& sha256);

}  // namespace wheelfarm
