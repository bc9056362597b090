#include "common/checks/report.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/recipe/plan.h"

namespace wheelfarm {

std::vector<const char*> ChecksFor(const v1::Spec& spec) {
  std::vector<const char*> names(kRequiredChecks.begin(), kRequiredChecks.end());
  if (spec.recipe().keras()) names.push_back(kModelCheck);
  if (!spec.cuda_runtime().libraries().empty()) names.push_back(kLibrariesCheck);
  names.push_back(kEmulationCheck);
  if (!spec.caps().empty()) names.push_back(kGpuCheck);
  return names;
}

const v1::Check* FindCheck(const v1::Report& report, absl::string_view name) {
  const auto found = std::find_if(report.checks().rbegin(), report.checks().rend(),
                                  [&](const v1::Check& check) { return check.name() == name; });
  return found == report.checks().rend() ? nullptr : &*found;
}

const v1::Check* FailedCheck(const v1::Report& report) {
  const auto found = absl::c_find_if(report.checks(), [&](const v1::Check& check) {
    return check.result() == v1::Check::FAILED && FindCheck(report, check.name()) == &check;
  });
  return found == report.checks().end() ? nullptr : &*found;
}

absl::Status CheckProven(const v1::Report& report) {
  if (const v1::Check* check = FailedCheck(report))
    return absl::InvalidArgumentError(absl::StrCat("the ", check->name(), " check failed: ", check->detail()));
  for (const char* name : kRequiredChecks) {
    if (const v1::Check* check = FindCheck(report, name); check == nullptr || check->result() != v1::Check::PASSED)
      return absl::InvalidArgumentError(absl::StrCat("the ", name, " check was not run"));
  }
  return absl::OkStatus();
}

bool AwaitsGpuCheck(const v1::Wheel& wheel) {
  const v1::Check* check = FindCheck(wheel.report(), kGpuCheck);
  return check != nullptr && check->result() == v1::Check::NOT_RUN;
}

absl::Status CheckMatchesSpec(const WheelInfo& wheel, const v1::Spec& spec) {
  if (wheel.package == NormalPackageName(spec.package()) &&
      (spec.source().custom() || wheel.PublicVersion() == spec.version()) && wheel.Python() == spec.python() &&
      wheel.IsForLinuxX86()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat("the wheel is ", wheel.package, " ", wheel.PublicVersion(), " for ",
                                                 wheel.Tag(), ", but ", spec.package(), " ", spec.version(),
                                                 " for Python ", spec.python(), " on Linux x86-64 was asked for"));
}

std::string ExtraToInstall(const WheelInfo& wheel, const v1::Spec& spec) {
  return wheel.extras.contains(spec.pip_extra()) ? spec.pip_extra() : "";
}

std::string WithExtra(const std::string& name, const std::string& extra) {
  return extra.empty() ? name : absl::StrCat(name, "[", extra, "]");
}

std::vector<std::string> ExtraPipArguments(const v1::Spec& spec) {
  std::vector<std::string> arguments(spec.pip_constraints().begin(), spec.pip_constraints().end());
  absl::c_copy(spec.pip(), std::back_inserter(arguments));
  absl::c_copy(OnlyBinaryOptions(spec), std::back_inserter(arguments));
  return arguments;
}

std::vector<std::string> ExtraPipArguments(const v1::Wheel& wheel) {
  return wheel.has_dependencies() ? ExtraPipArguments(wheel.spec()) : std::vector<std::string>();
}

std::vector<std::string> RequirementsToDeclare(const WheelInfo& wheel, const v1::Spec& spec) {
  std::vector<std::string> requirements(spec.cuda_runtime().packages().begin(), spec.cuda_runtime().packages().end());
  if (wheel.has_dependencies || !requirements.empty())
    absl::c_copy(spec.pip_constraints(), std::back_inserter(requirements));
  return requirements;
}

}  // namespace wheelfarm
