#include "coordinator/autoscale/slurm_commands.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/address.h"

namespace wheelfarm {
namespace {

absl::StatusOr<std::string> Run(const std::vector<std::string>& argv) {
  ASSIGN_OR_RETURN(const Output output, RunAndCapture(argv, absl::Seconds(60)));
  if (output.exit_status == 0) return output.text;
  const std::string said = absl::StrReplaceAll(absl::StripAsciiWhitespace(output.text), {{"\n", " "}});
  return absl::UnavailableError(said.empty() ? "it failed without a word" : PrintableLine(said, 400));
}

// The invitation is in the script, which Slurm shows only to its owner, and in no command line. The worker takes the
// shell's place, and so gets Slurm's signal.
std::string Script(const SlurmConfig& config, const std::string& invitation) {
  std::vector<std::string> argv = {config.worker,  "--join",         "--scratch",
                                   config.scratch, "--idle-seconds", std::to_string(config.idle_seconds)};
  if (!config.worker_config.empty()) argv.insert(argv.end(), {"--config", config.worker_config});
  return absl::StrCat("#!/bin/sh\nexec ", ShellCommand(argv), " --name \"", kSlurmWorkerPrefix,
                      "$SLURM_JOB_ID\" <<'END'\n", invitation, "\nEND\n");
}

}  // namespace

SlurmCommands::SlurmCommands(const SlurmConfig& config, const fs::path& state)
    : config_(config),
      script_(fs::absolute(state) / "slurm-script"),
      name_("wheelfarm-" + Sha256Hex(HostName() + script_.lexically_normal().string()).substr(0, 8)) {}

absl::StatusOr<std::string> SlurmCommands::StartWorker(const std::string& invitation) const {
  // An allocation gets the environment of sbatch.
  std::vector<std::string> argv = {"env",
                                   "--unset=WHEELFARM_TOKEN",
                                   "--unset=CUDA_VISIBLE_DEVICES",
                                   "sbatch",
                                   "--parsable",
                                   "--nodes=1",
                                   "--ntasks=1",
                                   "--no-requeue",
                                   "--chdir=/",
                                   absl::StrCat("--cpus-per-task=", config_.cores),
                                   absl::StrCat("--mem=", config_.memory_mb, "M"),
                                   absl::StrCat("--time=", config_.minutes),
                                   absl::StrCat("--signal=B:TERM@", config_.hand_back_seconds),
                                   "--output=" + LogOf("%j").string()};
  if (!config_.partition.empty()) argv.push_back("--partition=" + config_.partition);
  if (!config_.account.empty()) argv.push_back("--account=" + config_.account);
  if (!config_.gpus.empty()) argv.push_back("--gres=gpu:" + config_.gpus);
  argv.insert(argv.end(), config_.sbatch_flags.begin(), config_.sbatch_flags.end());
  argv.insert(argv.end(), {"--job-name=" + name_, script_});
  const absl::Cleanup remove = [&] { RemoveTree(script_).IgnoreError(); };
  RETURN_IF_ERROR(WriteFile(script_, Script(config_, invitation), 0600));
  ASSIGN_OR_RETURN(const std::string said, Run(argv));
  if (std::string id; RE2::PartialMatch(said, R"((?m)^(\d+)(?:;.*)?$)", &id)) return id;
  return absl::UnavailableError("sbatch gave no id: " + Quoted(said));
}

absl::StatusOr<std::vector<Allocation>> SlurmCommands::List() const {
  static const RE2 kRow(R"((?m)^(\d+)\|(\w+)\|(.*)$)");
  ASSIGN_OR_RETURN(const std::string rows, Run({"squeue", "--noheader", "--all", "--me", "--name=" + name_,
                                                "--states=all", "--sort=i", "--format=%i|%T|%r"}));
  std::vector<Allocation> allocations;
  re2::StringPiece rest(rows);
  for (Allocation row; RE2::FindAndConsume(&rest, kRow, &row.id, &row.state, &row.reason);) {
    row.reason = PrintableLine(row.reason, 200);
    allocations.push_back(row);
  }
  return allocations;
}

absl::Status SlurmCommands::CancelPending(const std::string& id) const {
  return Run({"scancel", "--state=PENDING", id}).status();
}

}  // namespace wheelfarm
