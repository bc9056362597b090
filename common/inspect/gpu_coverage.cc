#include "common/inspect/gpu_coverage.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <re2/re2.h>

#include <map>
#include <tuple>

namespace wheelfarm {
namespace {

struct Target {
  explicit Target(const std::string& name) {
    static const RE2 kTarget(R"((sm|compute)_(\d{2,3})([af]?))");
    std::string kind;
    RE2::FullMatch(name, kTarget, &kind, &code.number, &suffix);
    code.ptx = kind == "compute";
  }

  bool RunsOn(Capability gpu) const {
    if (suffix == "a") return gpu.number == code.number;
    return code.ptx && suffix.empty() ? gpu.number >= code.number : code.RunsOn(gpu);
  }

  Capability code;
  std::string suffix;
};

bool IsSpecial(const v1::GpuCode& group) {
  return absl::c_all_of(group.targets(), [](const std::string& name) { return !Target(name).suffix.empty(); });
}

}  // namespace

GpuCoverage::GpuCoverage(const GpuCodes& codes, Capability gpu) {
  // A reason for ignoring containers is not used if it would ignore all of them.
  const bool all_empty = absl::c_all_of(codes, [](const v1::GpuCode& group) { return group.empty(); });
  const bool all_special = absl::c_all_of(
      codes, [&](const v1::GpuCode& group) { return IsSpecial(group) || (group.empty() && !all_empty); });
  for (const v1::GpuCode& group : codes) {
    if ((group.empty() && !all_empty) || (IsSpecial(group) && !all_special)) continue;
    bool has_machine_code = false;
    bool has_ptx = false;
    for (const std::string& name : group.targets()) {
      if (const Target target(name); target.RunsOn(gpu)) (target.code.ptx ? has_ptx : has_machine_code) = true;
    }
    containers += group.containers();
    if (!has_machine_code) without_machine_code += group.containers();
    if (!has_machine_code && !has_ptx) without_any += group.containers();
  }
}

v1::Fitness::GpuUse GpuCoverage::Use() const {
  if (20 * without_machine_code < containers) return v1::Fitness::MACHINE_CODE;
  return 20 * without_any < containers ? v1::Fitness::PTX : v1::Fitness::NONE;
}

bool HasAnyCodeFor(const GpuCodes& codes, Capability gpu) {
  return absl::c_any_of(AllTargets(codes), [&](const std::string& name) { return Target(name).RunsOn(gpu); });
}

std::vector<std::string> AllTargets(const GpuCodes& codes) {
  std::map<std::tuple<bool, int, std::string>, std::string> sorted;
  for (const v1::GpuCode& group : codes) {
    for (const std::string& name : group.targets()) {
      const Target target(name);
      sorted[{target.code.ptx, target.code.number, target.suffix}] = name;
    }
  }
  std::vector<std::string> names;
  names.reserve(sorted.size());
  for (const auto& [order, name] : sorted) names.push_back(name);
  return names;
}

std::vector<std::string> CapabilitiesOf(const GpuCodes& codes) {
  const std::vector<std::string> targets = AllTargets(codes);
  std::vector<std::string> caps;
  for (const std::string& name : targets) {
    Capability code = Target(name).code;
    if (code.ptx || GpuCoverage(codes, code).Use() != v1::Fitness::MACHINE_CODE) continue;
    code.ptx = absl::c_linear_search(targets, Capability{code.number, true}.Named());
    if (!absl::c_linear_search(caps, code.Named())) caps.push_back(code.Named());
  }
  return caps;
}

}  // namespace wheelfarm
