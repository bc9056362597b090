#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <set>

#include "common/base/status.h"
#include "common/catalog/gpu_names.h"
#include "common/request/fields.h"
#include "common/request/isa.h"

namespace wheelfarm {
namespace {

absl::Status InvalidProfileError(const std::string& name, absl::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat("the profile ", name, " ", problem));
}

absl::StatusOr<int> CapabilityOf(const v1::Gpu& gpu, const std::string& name, const Catalog& catalog) {
  if (const std::optional<Capability> given = Capability::Parse(LowerAndTrim(gpu.capability()))) return given->number;
  ASSIGN_OR_RETURN(const GpuNames names, GpuNames::Load(catalog));
  const GpuMeanings found = names.Lookup(PrintableLine(gpu.name(), 100));
  if (found.size() == 1 && gpu.capability().empty()) return found.begin()->first;
  return InvalidProfileError(
      name, absl::StrCat("does not tell the compute capability of ", Quoted(gpu.name()), "; add one, such as ",
                         found.size() > 1 ? FormatMeanings(found) : "8.6"));
}

absl::Status AddSoftware(const v1::Machine& machine, const std::string& name, TargetMachines& targets) {
  static const RE2 kVersion(R"(|\d{1,4}(\.\d{1,4}){1,2})");
  static const RE2 kLinuxX86("(linux)?[-_ /]?(x86[-_]64|amd64|x64)?([-_ ]linux.*)?");
  for (const std::string* version : {&machine.python(), &machine.glibc(), &machine.glibcxx(), &machine.gpu_driver()}) {
    if (!RE2::FullMatch(*version, kVersion))
      return InvalidProfileError(name, "has " + Quoted(*version) + " for a version; write its numbers, with a dot");
  }
  if (!RE2::FullMatch(LowerAndTrim(machine.platform()), kLinuxX86)) {
    targets.foreign_name = name;
    targets.foreign_platform = PrintableLine(machine.platform(), 60);
  }
  if (!machine.python().empty()) targets.pythons.push_back(VersionPrefix(machine.python(), 2));
  const auto is_oldest = [](const std::string& version, const std::string& so_far) {
    return !version.empty() && (so_far.empty() || CompareVersions(version, so_far) < 0);
  };
  if (is_oldest(machine.glibc(), targets.oldest_glibc)) targets.oldest_glibc = VersionPrefix(machine.glibc(), 2);
  if (is_oldest(machine.gpu_driver(), targets.oldest_driver)) {
    targets.oldest_driver = machine.gpu_driver();
    targets.oldest_driver_name = name;
  }
  return absl::OkStatus();
}

// A profile may list all of /proc/cpuinfo's flags, so those that the catalog lacks are ignored.
absl::Status AddCpu(const v1::Machine& machine, const std::string& name, const Catalog& catalog,
                    TargetMachines& targets) {
  const absl::StatusOr<IsaParser::Result> result = IsaParser(catalog).Read(absl::StrJoin(machine.cpu_features(), " "));
  if (absl::IsInvalidArgument(result.status()))
    return InvalidProfileError(name, absl::StrCat("has ambiguous cpu_features: ", result.status().message()));
  RETURN_IF_ERROR(result.status());
  if (!result->recognized_any)
    return InvalidProfileError(name, "names no x86-64 CPU feature; write some such as \"avx2 fma\", or \"none\"");
  std::vector<std::string> has = result->features;
  if (!result->mentions.ruled_out.empty() || !result->mentions.models.empty()) {
    ASSIGN_OR_RETURN(has, IsaParser(catalog).FeaturesOfMachine(result->mentions));
  }
  for (const auto& [feature, details] : catalog.cpu_features) {
    if (!absl::c_binary_search(has, feature)) targets.name_by_lacking_feature.emplace(feature, name);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ParseMachines(const v1::Request& input, const Catalog& catalog, ParsedRequest& parsed) {
  if (input.machines().empty()) return absl::OkStatus();
  TargetMachines& targets = parsed.targets;
  std::set<int> caps;
  for (const v1::Machine& machine : input.machines()) {
    const std::string name = machine.name().empty() ? "with no name" : Quoted(machine.name());
    RETURN_IF_ERROR(AddSoftware(machine, name, targets));
    if (!machine.cpu_features().empty() && targets.foreign_name != name)
      RETURN_IF_ERROR(AddCpu(machine, name, catalog, targets));
    if (machine.gpus().empty()) targets.name_without_gpu = name;
    for (const v1::Gpu& gpu : machine.gpus()) {
      ASSIGN_OR_RETURN(const int capability, CapabilityOf(gpu, name, catalog));
      caps.insert(capability);
    }
  }
  targets.caps.assign(caps.begin(), caps.end());
  SortVersions(targets.pythons);
  const auto leaves_cpu_open = [](const v1::Machine& machine) { return machine.cpu_features().empty(); };
  if (absl::c_any_of(input.machines(), leaves_cpu_open)) return absl::OkStatus();
  for (const auto& [feature, details] : catalog.cpu_features) {
    if (!targets.name_by_lacking_feature.contains(feature)) targets.isa.push_back(feature);
  }
  return absl::OkStatus();
}

}  // namespace wheelfarm
