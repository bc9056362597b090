#include "worker/enrolment.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include <iostream>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/certificates.h"
#include "common/net/credentials.h"

namespace wheelfarm {
namespace {

// This is also the name of the service's user.
constexpr const char* kService = "wheelfarm-worker";
constexpr const char* kInvitationName = "invitation";
constexpr std::size_t kMaxInvitationBytes = 1 << 20;

absl::Status RunOrFail(const std::vector<std::string>& argv) {
  ASSIGN_OR_RETURN(const ProcessOutput output, RunAndCapture(argv, absl::Minutes(2)));
  if (output.exit_status == 0) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(ShellCommand(argv), " failed: ", LastLine(output.text)));
}

}  // namespace

absl::StatusOr<worker::Invitation> ReadInvitationFromInput() {
  std::string text(kMaxInvitationBytes, '\0');
  if (isatty(STDIN_FILENO) == 0) std::cin.read(text.data(), std::ssize(text));
  text.resize(std::cin.gcount());
  return ParseInvitation(text);
}

absl::StatusOr<Endpoint> EndpointOf(const worker::Invitation& invitation, const fs::path& machine_ca_file) {
  Endpoint endpoint{.token = invitation.token(), .ca_pem = invitation.ca_pem()};
  ASSIGN_OR_RETURN(endpoint.address, HostPort::Parse(invitation.coordinator()));
  if (invitation.tls() && endpoint.ca_pem.empty()) {
    if (machine_ca_file.empty())
      return absl::InvalidArgumentError("this machine trusts no CA; run 'apt install ca-certificates'");
    ASSIGN_OR_RETURN(endpoint.ca_pem, ReadCertificates(machine_ca_file));
  }
  return endpoint;
}

absl::Status SaveInvitation(const worker::Invitation& invitation, const fs::path& state) {
  return WriteFileAtomically(state / kInvitationName, FormatInvitation(invitation) + "\n", 0600);
}

absl::StatusOr<worker::Invitation> SavedInvitation(const fs::path& state) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(state / kInvitationName));
  return ParseInvitation(text);
}

bool CanStartService() {
  return geteuid() == 0 && PathExists("/run/systemd/system") && RunOrFail({"systemctl", "cat", kService}).ok();
}

absl::Status StartService(const worker::Invitation& invitation) {
  RETURN_IF_ERROR(MakeDirectories(kServiceState, 0700));
  RETURN_IF_ERROR(SaveInvitation(invitation, kServiceState));
  RETURN_IF_ERROR(RunOrFail({"chown", "--no-dereference", absl::StrCat(kService, ":"), kServiceState,
                             fs::path(kServiceState) / kInvitationName}));
  RETURN_IF_ERROR(RunOrFail({"systemctl", "enable", kService}));
  RETURN_IF_ERROR(RunOrFail({"systemctl", "restart", kService}));
  // This is long enough for a bad config, or a sandbox that cannot start, to end the service.
  absl::SleepFor(absl::Seconds(3));
  if (RunOrFail({"systemctl", "is-active", kService}).ok()) return absl::OkStatus();
  return absl::InternalError("the service did not stay up; 'journalctl -u wheelfarm-worker' says why");
}

}  // namespace wheelfarm
