#include "common/resolver/open_release.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/request/request.h"

namespace wheelfarm {
namespace {

bool IsReleaseOpen(const v1::Request& request, const ParsedRequest& parsed, const Catalog& catalog) {
  const Project* project = catalog.FindProject(parsed.project);
  return parsed.tf_range || (parsed.tf.empty() && !request.machines().empty() && !parsed.source.IsCustom() &&
                             project != nullptr && project->default_release.empty());
}

// A driver or a GPU often calls for another CUDA than the tested one, which is no reason to take an older release.
bool IsExpectedToWork(const v1::PlanResponse& plan) {
  const auto is_about_cuda = [](const v1::Finding& warning) {
    return warning.flag() == "cuda" || warning.flag() == "cudnn";
  };
  return plan.verdict() != kRefuse && (plan.official().will_do() || absl::c_all_of(plan.warnings(), is_about_cuda));
}

absl::StatusOr<std::string> NewestThatWorks(v1::Request request, const std::vector<std::string>& releases,
                                            PlanFunction plan) {
  std::string doubtful;
  for (const std::string& release : releases) {
    request.set_tf(release);
    ASSIGN_OR_RETURN(const v1::PlanResponse trial, plan(request, PlanDetail::kVerdict));
    if (IsExpectedToWork(trial)) return release;
    if (trial.verdict() == kWarn && doubtful.empty()) doubtful = release;
  }
  return doubtful.empty() ? releases.front() : doubtful;
}

}  // namespace

absl::StatusOr<v1::PlanResponse> PlanNewestRelease(v1::Request& request, const Catalog& catalog, PlanDetail detail,
                                                   PlanFunction plan) {
  ASSIGN_OR_RETURN(const ParsedRequest parsed, ParseRequest(request, catalog));
  if (!IsReleaseOpen(request, parsed, catalog)) return plan(request, detail);
  if (parsed.source.IsCustom()) {
    return absl::InvalidArgumentError(
        absl::StrCat("your source or patches are for one release; give --tf that release, not ", Quoted(request.tf())));
  }
  const std::vector<std::string> releases = parsed.ReleasesInRange(catalog);
  if (releases.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("no series in the catalog ends within --tf ", Quoted(request.tf()), "; widen the range"));
  }
  ASSIGN_OR_RETURN(*request.mutable_tf(), NewestThatWorks(request, releases, plan));
  ASSIGN_OR_RETURN(v1::PlanResponse chosen, plan(request, detail));
  if (chosen.verdict() == kRefuse) {
    chosen.add_notes(absl::StrCat("no release can work; these are the conflicts of the newest, ", request.tf()));
  } else if (request.tf() != releases.front()) {
    chosen.add_notes(absl::StrCat(request.tf(), " is the newest release that ",
                                  IsExpectedToWork(chosen) ? "is expected to work" : "may work",
                                  "; 'wheelfarm plan' with --tf ", releases.front(), " says what is against that one"));
  }
  return chosen;
}

}  // namespace wheelfarm
