// Joining a farm with an invitation, and rejoining it after a restart.
#pragma once

#include <absl/status/statusor.h>

#include "common/base/files.h"
#include "common/net/address.h"
#include "wheelfarm/worker/invitation.pb.h"

namespace wheelfarm {

// The state directory of the packaged service.
inline constexpr const char* kServiceState = "/var/lib/wheelfarm-worker";

absl::StatusOr<worker::Invitation> ReadInvitationFromInput();

// Trusts `machine_ca_file` if the invitation requires TLS and names no CA.
absl::StatusOr<Endpoint> EndpointOf(const worker::Invitation& invitation, const fs::path& machine_ca_file);

absl::Status SaveInvitation(const worker::Invitation& invitation, const fs::path& state);
// Returns NOT_FOUND if no invitation was saved in `state`.
absl::StatusOr<worker::Invitation> SavedInvitation(const fs::path& state);

// Returns whether this process is root, on a machine that runs systemd and has the worker's package.
bool CanStartService();

// Gives the invitation to the service, and enables and starts the service.
absl::Status StartService(const worker::Invitation& invitation);

}  // namespace wheelfarm
