#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>

#include "cli/client/farm_client.h"
#include "cli/client/user_settings.h"
#include "cli/private_farm/private_farm.h"

namespace wheelfarm {

// A command's use of a farm: the shared farm if a coordinator is set, and otherwise the private farm. Its methods hide
// the differences between the two.
class FarmSession {
 public:
  // Starts the private farm's coordinator if no other is set. `stop` must outlive the session.
  static absl::StatusOr<FarmSession> Open(const UserSettings& settings, const CancellationToken& stop);

  FarmClient& client() const { return *client_; }
  const CancellationToken& stop() const { return stop_; }
  bool is_private() const { return private_farm_ != nullptr; }

  // On the private farm, these call the PrivateFarm methods of the same names. On a shared farm, Submit only calls
  // `submit`, and the other two return OK.
  absl::StatusOr<v1::SubmitResponse> Submit(const SubmitFunction& submit) const;
  absl::Status EnsureWorker() const;
  absl::Status CheckCanRun(const v1::Job& job) const;

  // Waits for a job from Submit to end, and returns it. Passes each state of the job to `on_update`. Returns
  // CheckCanRun's error as soon as there is one.
  absl::StatusOr<v1::Job> AwaitJob(int64_t id, absl::FunctionRef<void(const v1::Job&)> on_update) const;

  // Downloads a wheel into `directory`, under the wheel's own file name, and returns the path.
  absl::StatusOr<fs::path> DownloadWheel(const v1::Wheel& wheel, const fs::path& directory) const;

  // Runs a long call, which must be safe to repeat. If a shared farm's coordinator becomes unavailable, waits up to
  // five minutes for it to return, and runs the call again.
  absl::Status RetryThroughOutages(absl::FunctionRef<absl::Status()> call) const;

  // Makes the wheel's pip line work for this user. After a login it names the farm's CA. On the private farm it is
  // cleared, since that farm's index disappears when the command ends.
  void AdaptInstallLine(v1::Wheel& wheel) const;
  void AdaptInstallLine(v1::Job& job) const;
  void AdaptInstallLine(v1::NamedMachine& machine) const;

  // Returns the uv line for a pip line that has not been adapted.
  std::string UvCommandFor(const std::string& pip_command) const;

 private:
  explicit FarmSession(const CancellationToken& stop) : stop_(stop) {}

  std::string AdaptedPipCommand(const std::string& pip_command) const;

  const CancellationToken& stop_;
  fs::path ca_bundle_;
  std::unique_ptr<PrivateFarm> private_farm_;
  std::unique_ptr<FarmClient> client_;
};

}  // namespace wheelfarm
