#include "worker/config/setup.h"

#include <absl/strings/numbers.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/machine/probe.h"
#include "common/recipe/sandbox_paths.h"
#include "common/spec/identity.h"
#include "worker/sandbox/gpu_access.h"

namespace wheelfarm {
namespace {

void MountCertificates(const fs::path& ca_file, SandboxLayout& layout) {
  if (ca_file.empty()) return;
  layout.read_only[kCertificates] = ca_file;
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "REQUESTS_CA_BUNDLE"}) {
    layout.environment[name] = kCertificates;
  }
  for (const char* store : {"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"}) {
    if (PathExists(store)) layout.read_only.emplace(kJavaTrustStore, store);
  }
}

// Not every cluster enforces an allocation, and a job that was granted no GPU may still see them all.
void LimitToSlurmAllocation(v1::Machine& machine) {
  if (GetEnv("SLURM_JOB_ID").empty()) return;
  const auto number = [](const char* variable) {
    int64_t value = 0;
    return absl::SimpleAtoi(GetEnv(variable), &value) ? value : 0;
  };
  const int64_t cores = number("SLURM_CPUS_ON_NODE");
  const int64_t memory_mb = std::max(number("SLURM_MEM_PER_NODE"), number("SLURM_MEM_PER_CPU") * cores);
  if (cores > 0) machine.set_cores(static_cast<int>(std::min<int64_t>(machine.cores(), cores)));
  if (memory_mb > 0) machine.set_memory_mb(std::min(machine.memory_mb(), memory_mb));
  if (GetEnv("CUDA_VISIBLE_DEVICES").empty()) machine.clear_gpus();
}

}  // namespace

absl::StatusOr<WorkerSetup> WorkerSetup::Load(const fs::path& config_file, const fs::path& state,
                                              const fs::path& token_file) {
  ASSIGN_OR_RETURN(WorkerConfig config, WorkerConfig::Load(config_file));
  ASSIGN_OR_RETURN(Catalog catalog, Catalog::Load());
  ASSIGN_OR_RETURN(DiagnosisRules rules, DiagnosisRules::Load(config.diagnosis_rules));
  SandboxLayout layout{.secrets = {state, GetEnv("HOME")}};
  if (!token_file.empty()) {
    // The token's directory may be the coordinator's state, which has the administrator's token too.
    const fs::path directory = fs::absolute(token_file).parent_path();
    layout.secrets.push_back(PathExists(directory / "admin.token") ? directory : token_file);
  }
  MountCertificates(config.ca_file, layout);
  return WorkerSetup{.config = std::move(config),
                     .catalog = std::make_shared<const Catalog>(std::move(catalog)),
                     .diagnosis_rules = std::make_shared<const DiagnosisRules>(std::move(rules)),
                     .work_directory = state / "attempts",
                     .store = LocalStore(state / "store"),
                     .control_groups = ControlGroups::Claim(),
                     .layout = std::move(layout)};
}

v1::Worker DescribeWorker(const WorkerSetup& setup) {
  const WorkerConfig& config = setup.config;
  const Catalog& catalog = *setup.catalog;
  v1::Worker worker;
  v1::Machine& machine = *worker.mutable_machine() = ProbeCpuAndMemory(catalog);
  if (config.cores > 0) machine.set_cores(std::min(machine.cores(), static_cast<int>(config.cores)));
  if (config.memory_mb > 0) machine.set_memory_mb(std::min(machine.memory_mb(), config.memory_mb));
  if (const absl::Status gpus = ProbeVisibleGpus(catalog, machine); !gpus.ok()) {
    spdlog::warn("{}; going on without GPUs", std::string(gpus.message()));
  }
  LimitToSlurmAllocation(machine);
  worker.set_spec_edition(kSpecEdition);
  worker.set_helps(config.helps);
  worker.set_lacks_qemu(config.qemu.empty());
  worker.set_cores_per_job(static_cast<int>(config.cores_per_job));

  const auto has = [](const char* program) { return !FindProgram(program).empty(); };
  if (config.download_toolchains) {
    worker.add_origins("download");
    if (has("micromamba")) worker.add_origins("conda");
    if (has("skopeo") && has("umoci")) worker.add_origins("image");
  }
  if (!setup.control_groups.limits_processes() && getuid() == 0) {
    worker.add_unenforced(
        "processes: without a control group the kernel does not count root's; run the worker as another user");
  }
  return worker;
}

}  // namespace wheelfarm
