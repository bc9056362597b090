#include "coordinator/autoscale/slurm_config.h"

#include <re2/re2.h>

#include "common/base/process.h"
#include "common/base/text.h"

namespace wheelfarm {

SlurmConfig SlurmConfig::Read(const ConfigFile& table) {
  SlurmConfig config;
  config.partition = table.Text("partition");
  config.account = table.Text("account");
  config.gpus = table.Text("gpus");
  if (!RE2::FullMatch(config.gpus, R"(|([\w.-]+:)?\d+)")) table.Reject("gpus", "must be a count, or \"TYPE:COUNT\"");
  if (config.gpus == "0") config.gpus.clear();
  config.cores = table.Integer("cores", config.cores, 1, 65535);
  config.memory_mb = table.Integer("memory_mb", config.memory_mb, 1, 100'000'000);
  config.minutes = table.Integer("minutes", config.minutes, 1, 525'600);
  config.sbatch_flags = table.Texts("sbatch_flags");
  for (const std::string& flag : config.sbatch_flags) {
    if (!RE2::FullMatch(flag, R"(--[\w-]+(=.*)?)"))
      table.Reject("sbatch_flags", "has " + Quoted(flag) + "; write each flag as \"--NAME\" or \"--NAME=VALUE\"");
  }
  config.max_workers = table.Integer("most_workers", config.max_workers, 1, 1000);
  config.idle_seconds = table.Integer("idle_seconds", config.idle_seconds, 1, 1'000'000);
  config.hand_back_seconds = table.Integer("hand_back_seconds", config.hand_back_seconds, 1, 65535);
  if (config.hand_back_seconds + 75 > config.minutes * 60)
    table.Reject("minutes", "must be at least 75 s more than hand_back_seconds, or a worker would leave as it starts");
  config.poll_seconds = table.Integer("poll_seconds", config.poll_seconds, 1, 120);
  const auto path = [&](const char* key, const fs::path& usual) { return table.Has(key) ? table.Path(key) : usual; };
  config.worker = path("worker", ProgramDirectory() / "wheelfarm-worker");
  config.worker_config = table.Path("worker_config");
  config.scratch = path("scratch", "/tmp");
  config.logs = path("logs", "/tmp");
  return config;
}

}  // namespace wheelfarm
