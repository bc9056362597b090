#include "common/machine/probe.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>
#include <unistd.h>

#include "common/base/parallel.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/capability.h"
#include "common/catalog/gpu_names.h"

namespace wheelfarm {
namespace {

// A container or a Slurm job sees all of the machine's memory but may use only its control group's.
int64_t UsableMemoryBytes() {
  static const RE2 kGroup(R"(\d+:(|memory):/(.*))");
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const std::vector<std::string> lines = absl::StrSplit(ReadFile("/proc/self/cgroup").value_or(""), '\n');
  for (const std::string& line : lines) {
    std::string controller;
    std::string name;
    if (!RE2::FullMatch(line, kGroup, &controller, &name)) continue;
    const fs::path root = fs::path("/sys/fs/cgroup") / controller;
    for (fs::path group = name;; group = group.parent_path()) {
      const fs::path file = root / group / (controller.empty() ? "memory.max" : "memory.limit_in_bytes");
      if (int64_t limit = 0; absl::SimpleAtoi(ReadFile(file).value_or(""), &limit)) bytes = std::min(bytes, limit);
      if (!group.has_relative_path()) break;
    }
  }
  return bytes;
}

absl::StatusOr<ProcessOutput> QueryGpus(const std::string& fields) {
  return RunAndCapture({"nvidia-smi", "--query-gpu=" + fields + ",uuid", "--format=csv,noheader,nounits"},
                       absl::Seconds(30));
}

}  // namespace

std::vector<std::string> ParseCpuFeatures(absl::string_view cpuinfo, const Catalog& catalog) {
  static const RE2 kFlags(R"((?m)^flags\s*:(.*)$)");
  std::string line;
  RE2::PartialMatch(std::string(cpuinfo), kFlags, &line);
  const std::vector<std::string> flags = absl::StrSplit(line, ' ');
  std::vector<std::string> features;
  for (const auto& [name, feature] : catalog.cpu_features) {
    if (absl::c_linear_search(flags, feature.cpuinfo)) features.push_back(name);
  }
  return features;
}

void ParseGpus(absl::string_view rows, const Catalog& catalog, v1::Machine& machine) {
  for (const absl::string_view row : absl::StrSplit(rows, '\n')) {
    std::vector<std::string> fields = absl::StrSplit(PrintableLine(absl::StripAsciiWhitespace(row)), ", ");
    std::string id = std::to_string(machine.gpus_size());
    if (absl::StartsWith(fields.back(), "GPU-")) {
      id = fields.back();
      fields.pop_back();
    }
    if (fields.size() < 3 || fields.size() > 5) continue;
    v1::Gpu& gpu = *machine.add_gpus();
    gpu.set_id(id);
    gpu.set_name(fields[0]);
    if (int64_t memory_mb = 0; absl::SimpleAtoi(fields[1], &memory_mb)) gpu.set_memory_mb(memory_mb);
    machine.set_gpu_driver(fields[2]);
    if (fields.size() > 3 && Capability::Parse(fields[3])) {
      gpu.set_capability(fields[3]);
    } else if (const absl::StatusOr<GpuNames> names = GpuNames::Load(catalog); names.ok()) {
      const GpuMeanings known = names->Lookup(fields[0]);
      if (known.size() == 1) gpu.set_capability(Capability{known.begin()->first}.Dotted());
    }
  }
}

v1::Machine ProbeCpuAndMemory(const Catalog& catalog) {
  v1::Machine machine;
  machine.set_cores(UsableCores());
  machine.set_memory_mb(UsableMemoryBytes() >> 20);
  for (const std::string& feature : ParseCpuFeatures(ReadFile("/proc/cpuinfo").value_or(""), catalog)) {
    machine.add_cpu_features(feature);
  }
  return machine;
}

absl::Status ProbeGpus(const Catalog& catalog, v1::Machine& machine) {
  constexpr int kUnknownField = 2;  // Drivers before 510 have no compute_cap.
  absl::StatusOr<ProcessOutput> output = QueryGpus("name,memory.total,driver_version,compute_cap");
  if (absl::IsNotFound(output.status())) return absl::OkStatus();
  if (output.ok() && output->exit_status == kUnknownField) output = QueryGpus("name,memory.total,driver_version");
  RETURN_IF_ERROR(output.status());
  if (output->exit_status != 0) return absl::InternalError("nvidia-smi failed: " + PrintableLine(output->text, 300));
  ParseGpus(output->text, catalog, machine);
  return absl::OkStatus();
}

int64_t FreeDiskMb(const fs::path& directory) {
  std::error_code error;
  const fs::space_info space = fs::space(directory, error);
  return error ? 0 : static_cast<int64_t>(space.available >> 20);
}

}  // namespace wheelfarm
