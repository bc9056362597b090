#include "cli/workflow/recommendation.h"

#include "cli/request/planner.h"
#include "cli/workflow/farm_session.h"
#include "common/base/status.h"
#include "common/request/request_flags.h"
#include "common/resolver/resolve.h"

namespace wheelfarm {
namespace {

// Returns an empty string if the farm has no such wheel, or does not answer.
std::string LineForFarmWheel(const v1::Request& wanted, const UserSettings& settings, const CancellationToken& stop,
                             const v1::DoctorReport& report) {
  if (!settings.coordinator) return "";
  const absl::StatusOr<FarmSession> farm = FarmSession::Open(settings, stop);
  if (!farm.ok()) return "";
  v1::RankWheelsRequest request;
  *request.mutable_filter() = wanted;
  request.set_limit(1);
  v1::RankWheelsResponse ranking = farm->client().RankWheels(request).value_or(v1::RankWheelsResponse());
  if (ranking.entries().empty()) return "";
  const v1::Fitness& fitness = ranking.entries(0).fitness();
  v1::Wheel& wheel = *ranking.mutable_entries(0)->mutable_wheel();
  const bool uses_gpus = wanted.machines(0).gpus().empty() || fitness.gpu_use() == v1::Fitness::MACHINE_CODE;
  // Installing the same wheel again helps only if something is missing.
  if (!fitness.runs() || !uses_gpus || (report.works() && wheel.version() == report.version())) return "";
  farm->AdaptInstallLine(wheel);
  return wheel.pip_command();
}

}  // namespace

absl::Status RecommendWheel(const v1::Request& wanted, const UserSettings& settings, const CancellationToken& stop,
                            v1::DoctorReport& report) {
  Planner planner(settings, /*extra_catalogs=*/{}, stop);
  v1::Request request = wanted;
  for (const std::string& release : {wanted.tf(), std::string("latest")}) {
    request.set_tf(release);
    report.set_command(LineForFarmWheel(request, settings, stop, report));
    if (!report.command().empty()) break;
    ASSIGN_OR_RETURN(const v1::PlanResponse plan, planner.Plan(request));
    if (plan.official().will_do() && !report.works()) {
      // pip would take a labelled build, or another package of TensorFlow's, to be what the line asks for.
      const bool is_other =
          report.version().find('+') != std::string::npos || report.package() != plan.official().package();
      report.set_command((is_other ? "pip uninstall -y " + report.package() + " && " : "") +
                         plan.official().pip_command());
    } else if (plan.verdict() != kRefuse) {
      request.set_tf(plan.spec().version());
      report.set_command("wheelfarm build " + RequestFlags(request));
    } else if (report.why_no_wheel().empty()) {
      report.set_why_no_wheel(MakeBatchCell("", plan).reasons());
    }
    if (!report.command().empty()) break;
  }
  return absl::OkStatus();
}

}  // namespace wheelfarm
