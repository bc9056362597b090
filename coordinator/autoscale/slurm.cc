#include "coordinator/autoscale/slurm.h"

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

absl::StatusOr<std::string> RunSlurmProgram(const std::vector<std::string>& argv) {
  ASSIGN_OR_RETURN(const ProcessOutput output, RunAndCapture(argv, absl::Seconds(60)));
  if (output.exit_status == 0) return output.text;
  const std::string text = absl::StrReplaceAll(absl::StripAsciiWhitespace(output.text), {{"\n", " "}});
  return absl::UnavailableError(text.empty() ? "it failed without a word" : PrintableLine(text, 400));
}

// A build needs 60 GB, which /tmp often lacks. So without the cluster's own choice this takes the local disk with the
// most room. Each line of the loop's output is the free space and a directory.
constexpr const char* kDefaultScratch = R"sh(${SLURM_TMPDIR:-$(
  for directory in "${TMPDIR:-}" /scratch /local /var/tmp /tmp; do
    [ -w "$directory" ] && free=$(df --local -x tmpfs --output=avail "$directory" 2>/dev/null) &&
      echo "${free##*[!0-9]} $directory"
  done | sort -srn -k1,1 | head -n 1 | cut -d ' ' -f 2- | grep . || echo /tmp
)})sh";

// Quotes a path as one word of a shell, in which only $NAME and ${NAME} expand. An unset variable ends the script.
std::string QuoteWithVariables(const std::string& path) {
  static const RE2 kVariable(R"((?s)(.*?)\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\}))");
  std::string word;
  re2::StringPiece rest(path);
  for (std::string before, bare, braced; RE2::Consume(&rest, kVariable, &before, &bare, &braced);)
    absl::StrAppend(&word, ShellQuote(before), "\"${", bare, braced, ":?is not set on this node; change scratch}\"");
  return word + ShellQuote(std::string(rest));
}

// The invitation is in the script, which Slurm shows only to its owner, and in no command line. The worker or its
// installer takes the shell's place, and so gets Slurm's signal.
std::string Script(const SlurmConfig& config, const std::string& installer, const std::string& invitation) {
  const fs::path worker = config.worker.empty() ? ProgramDirectory() / "wheelfarm-worker" : config.worker;
  const bool installs = config.worker.empty() && !installer.empty();
  std::vector<std::string> flags = {"--idle-seconds", std::to_string(config.idle_seconds)};
  if (!config.worker_config.empty()) flags.insert(flags.end(), {"--config", config.worker_config});
  return absl::StrCat(
      "#!/bin/sh\nscratch=", config.scratch.empty() ? kDefaultScratch : QuoteWithVariables(config.scratch), "\nexec ",
      installs ? installer : ShellCommand({worker, "--join"}), " --scratch \"$scratch\" ", ShellCommand(flags),
      " --name \"", kSlurmWorkerPrefix, "$SLURM_JOB_ID\" <<'END'\n", invitation, "\nEND\n");
}

}  // namespace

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
  config.helpers_after_seconds = table.Integer("helpers_after_seconds", config.helpers_after_seconds, 0, 1'000'000);
  config.worker = table.Path("worker");
  config.worker_config = table.Path("worker_config");
  config.scratch = table.Text("scratch").starts_with('$') ? table.Text("scratch") : table.Path("scratch").string();
  config.logs = table.Has("logs") ? table.Path("logs") : "/tmp";
  return config;
}

SlurmCommands::SlurmCommands(const SlurmConfig& config, const fs::path& state, std::string installer)
    : config_(config),
      installer_(std::move(installer)),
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
  RETURN_IF_ERROR(WriteFile(script_, Script(config_, installer_, invitation), 0600));
  ASSIGN_OR_RETURN(const std::string text, RunSlurmProgram(argv));
  if (std::string id; RE2::PartialMatch(text, R"((?m)^(\d+)(?:;.*)?$)", &id)) return id;
  return absl::UnavailableError("sbatch gave no id: " + Quoted(text));
}

absl::StatusOr<std::vector<Allocation>> SlurmCommands::List() const {
  static const RE2 kRow(R"((?m)^(\d+)\|(\w+)\|(.*)$)");
  ASSIGN_OR_RETURN(const std::string rows, RunSlurmProgram({"squeue", "--noheader", "--all", "--me", "--name=" + name_,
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
  return RunSlurmProgram({"scancel", "--state=PENDING", id}).status();
}

}  // namespace wheelfarm
