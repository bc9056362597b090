#include "common/wheel/report.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

namespace wheelfarm {

absl::Status CheckProven(const v1::Report& report) {
  for (const v1::Check& check : report.checks()) {
    if (check.result() == v1::Check::FAILED) {
      return absl::InvalidArgumentError(absl::StrCat("the ", check.name(), " check failed: ", check.detail()));
    }
  }
  for (const char* name : kRequiredChecks) {
    const auto passes = [&](const v1::Check& check) {
      return check.name() == name && check.result() == v1::Check::PASSED;
    };
    if (absl::c_none_of(report.checks(), passes)) {
      return absl::InvalidArgumentError(absl::StrCat("the ", name, " check was not run"));
    }
  }
  return absl::OkStatus();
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

std::vector<std::string> RequirementsBeside(const v1::Wheel& wheel) {
  if (!wheel.has_dependencies()) return {};
  std::vector<std::string> requirements(wheel.spec().pip_constraints().begin(), wheel.spec().pip_constraints().end());
  requirements.insert(requirements.end(), wheel.spec().pip().begin(), wheel.spec().pip().end());
  return requirements;
}

}  // namespace wheelfarm
