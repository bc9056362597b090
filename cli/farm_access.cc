#include "cli/farm_access.h"

#include "common/base/clock.h"
#include "common/base/status.h"

namespace wheelfarm {

absl::StatusOr<FarmAccess> FarmAccess::Open(const UserSettings& settings, const CancellationToken& stop) {
  FarmAccess access(stop);
  if (settings.coordinator) {
    access.client_ = FarmClient::OverGrpc(*settings.coordinator, stop);
  } else {
    ASSIGN_OR_RETURN(access.private_farm_, PrivateFarm::Open(settings.home, stop));
    access.client_ = FarmClient::OverGrpc({access.private_farm_->address(), access.private_farm_->token()}, stop);
  }
  return access;
}

absl::Status FarmAccess::FollowThroughOutages(absl::FunctionRef<absl::Status()> stream) const {
  constexpr absl::Duration kMaxOutage = absl::Minutes(5);
  // A call that fails at once each time, while the coordinator answers others, has no outage to wait out.
  constexpr int kMaxQuickFailures = 60;
  for (int quick_failures = 0;;) {
    const absl::Time start = SteadyNow();
    absl::Status status = stream();
    quick_failures = SteadyNow() - start < absl::Milliseconds(200) ? quick_failures + 1 : 0;
    if (private_farm_ != nullptr || !absl::IsUnavailable(status) || quick_failures > kMaxQuickFailures) return status;
    const absl::Time give_up = SteadyNow() + kMaxOutage;
    do {
      if (stop_.Wait(absl::Milliseconds(500))) return absl::CancelledError("interrupted");
      if (SteadyNow() > give_up) return status;
    } while (absl::IsUnavailable(client_->Ping()));
  }
}

void FarmAccess::DropPassingLinks(v1::Wheel& wheel) const {
  if (private_farm_ == nullptr) return;
  wheel.clear_index_url();
  wheel.clear_pip_command();
}

void FarmAccess::DropPassingLinks(v1::Job& job) const {
  if (job.has_wheel()) DropPassingLinks(*job.mutable_wheel());
}

}  // namespace wheelfarm
