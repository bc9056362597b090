#include <absl/strings/ascii.h>
#include <curl/curl.h>
#include <spdlog/spdlog.h>

#include "common/base/command_line.h"
#include "common/base/daemon.h"
#include "common/base/digest.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/token_file.h"
#include "common/machine/probe.h"
#include "worker/worker_loop.h"

namespace wheelfarm {
namespace {

struct Flags {
  std::string state;
  std::string coordinator;
  std::string token_file;
  std::string name = HostName();
  std::string config;
  std::string while_locked;
};

absl::StatusOr<std::string> LoadOrCreateId(const fs::path& path) {
  std::string id(absl::StripAsciiWhitespace(ReadFile(path).value_or("")));
  if (IsPlainName(id)) return id;
  id = RandomHex(8);
  RETURN_IF_ERROR(WriteFileAtomically(path, id + "\n"));
  return id;
}

absl::StatusOr<v1::Machine> OfferedMachine(const WorkerConfig& config) {
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  v1::Machine machine = ProbeCpuAndMemory(catalog);
  if (config.cores > 0) machine.set_cores(std::min(machine.cores(), static_cast<int>(config.cores)));
  if (config.memory_mb > 0) machine.set_memory_mb(std::min(machine.memory_mb(), config.memory_mb));
  if (const absl::Status gpus = ProbeGpus(catalog, machine); !gpus.ok()) {
    spdlog::warn("{}; going on without GPUs", std::string(gpus.message()));
  }
  return machine;
}

absl::Status Work(const Flags& flags, StopFlag& stop) {
  ASSIGN_OR_RETURN(const HostPort coordinator, HostPort::Parse(flags.coordinator));
  if (!IsPlainName(flags.name)) {
    return absl::InvalidArgumentError(Quoted(flags.name) +
                                      " cannot name a worker; give --name 1 to 64 letters, digits, dots or dashes");
  }
  ASSIGN_OR_RETURN(const std::string token, ReadTokenFile(flags.token_file));
  WorkerSetup setup;
  ASSIGN_OR_RETURN(setup.config, WorkerConfig::Load(flags.config));
  ASSIGN_OR_RETURN(DiagnosisRules rules, DiagnosisRules::Load(setup.config.diagnosis_rules));
  setup.diagnosis_rules = std::make_shared<const DiagnosisRules>(std::move(rules));
  ASSIGN_OR_RETURN(const Fd state_lock, ClaimStateDirectory(flags.state));
  if (!flags.while_locked.empty()) StopWhenUnused(flags.while_locked, stop);
  const fs::path state = fs::absolute(flags.state);
  ASSIGN_OR_RETURN(const std::string id, LoadOrCreateId(state / "id"));
  ASSIGN_OR_RETURN(setup.machine, OfferedMachine(setup.config));

  // The token's directory may be the coordinator's state, which has the administrator's token too.
  const fs::path token_directory = fs::absolute(flags.token_file).parent_path();
  setup.secrets = {state, PathExists(token_directory / "admin.token") ? token_directory : fs::path(flags.token_file),
                   GetEnv("HOME")};
  setup.work_directory = state / "attempts";
  RETURN_IF_ERROR(RemoveTree(setup.work_directory));  // What a killed worker left.
  RETURN_IF_ERROR(MakeDirectories(setup.work_directory, 0700));

  return RunWorker({id, flags.name}, setup, coordinator, *CoordinatorLink::OverGrpc(coordinator, token), stop,
                   [&] { AnnounceReady("ready: " + flags.name + " has joined " + coordinator.ToString()); });
}

}  // namespace
}  // namespace wheelfarm

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a bug or lack of memory throws.
  using namespace wheelfarm;       // NOLINT(google-build-using-namespace)
  StopFlag& stop = StopOnSignals();
  Flags flags;
  CLI::App app("Builds and checks wheels for a coordinator, in a sandbox.", "wheelfarm-worker");
  app.add_option("--state", flags.state, "Directory for builds; TensorFlow needs 60 GB")->type_name("DIR")->required();
  app.add_option("--coordinator", flags.coordinator, "The coordinator's gRPC address")
      ->type_name("HOST:PORT")
      ->required();
  app.add_option("--token-file", flags.token_file, "A copy of the coordinator's worker.token")
      ->type_name("FILE")
      ->required();
  app.add_option("--name", flags.name, "What the farm calls this worker (default: the host name)")->type_name("NAME");
  app.add_option("--config", flags.config, "Toolchains and limits, in TOML")->type_name("FILE");
  app.add_option("--while-locked", flags.while_locked, "Stop once no process holds a lock on this file")
      ->type_name("FILE");
  app.footer("Example: wheelfarm-worker --state /scratch/wheelfarm --coordinator head:7070 --token-file worker.token");
  if (const std::optional<int> exit_status = ParseCommandLine(app, argc, argv)) return *exit_status;
  LogToStandardError();
  curl_global_init(CURL_GLOBAL_DEFAULT);
  return ReportOutcome(app.get_name(), Work(flags, stop));
}
