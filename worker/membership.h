// Joining a farm by invitation, and staying in it.
#pragma once

#include <absl/status/statusor.h>

#include "common/base/files.h"
#include "common/net/endpoint.h"
#include "wheelfarm/worker/invitation.pb.h"

namespace wheelfarm {

// Where the packaged service keeps its state.
inline constexpr const char* kServiceState = "/var/lib/wheelfarm-worker";

absl::StatusOr<worker::Invitation> ReadInvitationFromInput();

// `machine_ca_file` serves an invitation that needs TLS and names no CA.
absl::StatusOr<Endpoint> EndpointOf(const worker::Invitation& invitation, const fs::path& machine_ca_file);

absl::Status SaveInvitation(const worker::Invitation& invitation, const fs::path& state);
// NOT_FOUND if none was saved there.
absl::StatusOr<worker::Invitation> SavedInvitation(const fs::path& state);

// Whether this is root, on a machine where systemd runs and the worker's package is installed.
bool CanStartService();

// Gives the service the invitation, and has it run from now on.
absl::Status StartService(const worker::Invitation& invitation);

}  // namespace wheelfarm
