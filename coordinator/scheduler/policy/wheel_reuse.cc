#include "coordinator/scheduler/policy/wheel_reuse.h"

#include <absl/algorithm/container.h>

#include "common/checks/report.h"
#include "common/inspect/gpu_coverage.h"

namespace wheelfarm {
namespace {

Capability CapabilityNamed(const std::string& name) { return Capability::Parse(name).value_or(Capability()); }

bool Covers(const v1::Spec& built, const JobTemplate& job_template) {
  const auto has = [&](int number, bool ptx) {
    return absl::c_linear_search(built.caps(), Capability{number, ptx}.Named());
  };
  return absl::c_equal(built.isa(), job_template.spec.isa()) &&
         absl::c_all_of(job_template.spec.caps(), [&](const std::string& name) {
           const int number = CapabilityNamed(name).number;
           return has(number, true) ||
                  (has(number, false) && !absl::c_linear_search(job_template.requested_ptx, number));
         });
}

}  // namespace

const v1::Wheel* FindCoveringWheel(const JobTemplate& job_template, const std::vector<v1::Wheel>& family) {
  const auto cost = [](const v1::Wheel& wheel) { return std::pair(AwaitsGpuCheck(wheel), wheel.spec().caps_size()); };
  const v1::Wheel* best = nullptr;
  for (const v1::Wheel& wheel : family) {
    if (wheel.state() != v1::Wheel::PUBLISHED) continue;
    if (wheel.spec_id() == job_template.spec_id) return &wheel;
    if (Covers(wheel.spec(), job_template) && (best == nullptr || cost(wheel) < cost(*best))) best = &wheel;
  }
  return best;
}

const v1::Wheel* FindFallbackWheel(const v1::Spec& spec, const std::vector<v1::Wheel>& family) {
  const v1::Wheel* best = nullptr;
  std::pair<v1::Fitness::GpuUse, int> best_score;
  for (const v1::Wheel& wheel : family) {
    const auto is_allowed = [&](const std::string& feature) { return absl::c_linear_search(spec.isa(), feature); };
    if (wheel.state() != v1::Wheel::PUBLISHED || !absl::c_all_of(wheel.spec().isa(), is_allowed)) continue;
    std::pair score(v1::Fitness::MACHINE_CODE, wheel.spec().isa_size());
    for (const std::string& name : spec.caps())
      score.first = std::min(score.first, GpuCoverage(wheel.requirements().gpu_code(), CapabilityNamed(name)).Use());
    if (score.first == v1::Fitness::NONE || (best != nullptr && score <= best_score)) continue;
    best = &wheel;
    best_score = score;
  }
  return best;
}

}  // namespace wheelfarm
