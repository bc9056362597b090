#include "cli/workflow/farm_session.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {

absl::StatusOr<FarmSession> FarmSession::Open(const UserSettings& settings, const CancellationToken& stop) {
  FarmSession session(stop);
  session.ca_bundle_ = settings.ca_bundle;
  if (!settings.coordinator) {
    ASSIGN_OR_RETURN(session.private_farm_, PrivateFarm::Open(settings.home, stop));
  }
  session.client_ =
      FarmClient::Connect(settings.coordinator ? *settings.coordinator : session.private_farm_->endpoint(), stop);
  return session;
}

absl::StatusOr<v1::SubmitResponse> FarmSession::Submit(const SubmitFunction& submit) const {
  return is_private() ? private_farm_->Submit(submit) : submit();
}

absl::Status FarmSession::EnsureWorker() const {
  return is_private() ? private_farm_->EnsureWorker() : absl::OkStatus();
}

absl::Status FarmSession::CheckCanRun(const v1::Job& job) const {
  return is_private() ? private_farm_->CheckCanRun(job) : absl::OkStatus();
}

absl::StatusOr<v1::Job> FarmSession::AwaitJob(int64_t id, absl::FunctionRef<void(const v1::Job&)> on_update) const {
  v1::Job latest;
  const auto visit = [&](const v1::Job& job) {
    RETURN_IF_ERROR(CheckCanRun(job));
    latest = job;
    on_update(job);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(RetryThroughOutages([&] { return client_->WatchJob(id, visit); }));
  return latest;
}

absl::StatusOr<fs::path> FarmSession::DownloadWheel(const v1::Wheel& wheel, const fs::path& directory) const {
  const fs::path path = directory / fs::path(wheel.filename()).filename();
  RETURN_IF_ERROR(RetryThroughOutages([&] { return client_->DownloadWheel(wheel, path); }));
  return path;
}

absl::Status FarmSession::RetryThroughOutages(absl::FunctionRef<absl::Status()> call) const {
  constexpr absl::Duration kMaxOutage = absl::Minutes(5);
  // A call that fails at once each time, while the coordinator answers others, has no outage to wait out.
  constexpr int kMaxQuickFailures = 60;
  for (int quick_failures = 0;;) {
    const absl::Time start = SteadyNow();
    absl::Status status = call();
    quick_failures = SteadyNow() - start < absl::Milliseconds(200) ? quick_failures + 1 : 0;
    if (is_private() || !absl::IsUnavailable(status) || quick_failures > kMaxQuickFailures) return status;
    const absl::Time deadline = SteadyNow() + kMaxOutage;
    do {
      if (stop_.Wait(absl::Milliseconds(500))) return absl::CancelledError("interrupted");
      if (SteadyNow() > deadline) return status;
    } while (absl::IsUnavailable(client_->Ping()));
  }
}

std::string FarmSession::AdaptedPipCommand(const std::string& pip_command) const {
  if (is_private()) return "";
  absl::string_view arguments = pip_command;
  if (ca_bundle_.empty() || !absl::ConsumePrefix(&arguments, "pip install ")) return pip_command;
  const std::string bundle = ShellQuote(ca_bundle_.string());
  // pip lets these two variables override even --cert.
  const bool is_overridden = !GetEnv("REQUESTS_CA_BUNDLE").empty() || !GetEnv("CURL_CA_BUNDLE").empty();
  return absl::StrCat(is_overridden ? "REQUESTS_CA_BUNDLE=" + bundle + " " : "", "pip install --cert ", bundle, " ",
                      arguments);
}

void FarmSession::AdaptInstallLine(v1::Wheel& wheel) const {
  wheel.set_pip_command(AdaptedPipCommand(wheel.pip_command()));
  if (!is_private()) return;
  wheel.clear_index_url();
  wheel.clear_url();
}

void FarmSession::AdaptInstallLine(v1::NamedMachine& machine) const {
  machine.set_pip_command(AdaptedPipCommand(machine.pip_command()));
  if (is_private()) machine.clear_index_url();
}

// uv has no setting for a CA, and only its newest releases have a flag.
std::string FarmSession::UvCommandFor(const std::string& pip_command) const {
  if (pip_command.empty()) return "";
  return (ca_bundle_.empty() ? "" : "SSL_CERT_FILE=" + ShellQuote(ca_bundle_.string()) + " ") + "uv " + pip_command;
}

void FarmSession::AdaptInstallLine(v1::Job& job) const {
  if (job.has_wheel()) AdaptInstallLine(*job.mutable_wheel());
}

}  // namespace wheelfarm
