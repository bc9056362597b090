#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>

#include "cli/farm_client.h"
#include "cli/private_farm.h"
#include "cli/user_settings.h"

namespace wheelfarm {

// The farm that a command works with: the lab's, or else the private one.
class FarmAccess {
 public:
  static absl::StatusOr<FarmAccess> Open(const UserSettings& settings, const CancellationToken& stop);

  FarmClient& client() const { return *client_; }
  const CancellationToken& stop() const { return stop_; }
  // Null for the lab's.
  PrivateFarm* private_farm() const { return private_farm_.get(); }

  // Runs a streaming call. If the lab's coordinator goes away, calls it again until that has lasted some minutes.
  absl::Status FollowThroughOutages(absl::FunctionRef<absl::Status()> stream) const;

  // The private farm's index is gone when the command ends, so its wheels must not point there.
  void DropPassingLinks(v1::Wheel& wheel) const;
  void DropPassingLinks(v1::Job& job) const;

 private:
  explicit FarmAccess(const CancellationToken& stop) : stop_(stop) {}

  const CancellationToken& stop_;
  std::unique_ptr<PrivateFarm> private_farm_;
  std::unique_ptr<FarmClient> client_;
};

}  // namespace wheelfarm
