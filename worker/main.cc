#include <absl/strings/ascii.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <iostream>

#include "common/base/digest.h"
#include "common/base/json.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format.h"
#include "common/net/certificates.h"
#include "common/net/credentials.h"
#include "common/program/command_line.h"
#include "common/program/daemon.h"
#include "worker/attempt/toolchain_export.h"
#include "worker/debug_shell.h"
#include "worker/doctor.h"
#include "worker/enrolment.h"
#include "worker/local_store/failed_attempts.h"
#include "worker/run_worker.h"

namespace wheelfarm {
namespace {

struct Flags {
  std::string state;
  std::string scratch;
  bool join = false;
  std::string coordinator;
  std::string token_file;
  std::string ca;
  std::string name = HostName();
  std::string config;
  std::string while_locked;
  int64_t idle_seconds = 0;
  bool check = false;
  bool json = false;
  int64_t shell = 0;
  std::string export_toolchain;
  std::vector<std::string> command;
  // This is set only with --join.
  std::optional<worker::Invitation> invitation;
};

// Returns the secret by which the coordinator tells this worker from others with the same token.
absl::StatusOr<std::string> LoadOrCreateKey(const fs::path& path) {
  std::string key(absl::StripAsciiWhitespace(ReadFile(path).value_or("")));
  if (IsValidName(key)) return key;
  key = RandomHex(16);
  RETURN_IF_ERROR(WriteFileAtomically(path, key + "\n", 0600));
  return key;
}

absl::StatusOr<WorkerSetup> LoadSetup(const Flags& flags) {
  return WorkerSetup::Load(flags.config, fs::absolute(flags.state.empty() ? "." : flags.state).lexically_normal(),
                           flags.token_file);
}

absl::StatusOr<Endpoint> EndpointFrom(const Flags& flags, const WorkerConfig& config) {
  if (flags.invitation) return EndpointOf(*flags.invitation, config.ca_file);
  if (flags.coordinator.empty() && flags.token_file.empty() && !flags.state.empty()) {
    const absl::StatusOr<worker::Invitation> saved = SavedInvitation(flags.state);
    if (saved.ok()) return EndpointOf(*saved, config.ca_file);
    if (!absl::IsNotFound(saved.status())) return saved.status();
  }
  if (flags.coordinator.empty() || flags.token_file.empty()) {
    return absl::InvalidArgumentError(
        "--coordinator and --token-file are both required, unless the worker has joined with the coordinator's "
        "join-command; see 'wheelfarm-worker --help'");
  }
  ASSIGN_OR_RETURN(const HostPort coordinator, HostPort::Parse(flags.coordinator));
  ASSIGN_OR_RETURN(const std::string token, ReadTokenFile(flags.token_file));
  ASSIGN_OR_RETURN(const std::string ca_pem, flags.ca.empty() ? std::string() : ReadCertificates(flags.ca));
  return Endpoint{coordinator, token, ca_pem};
}

absl::Status RunDaemon(const Flags& flags, CancellationToken& stop) {
  if (flags.state.empty()) return absl::InvalidArgumentError("--state is required; see 'wheelfarm-worker --help'");
  if (!IsValidName(flags.name)) {
    return absl::InvalidArgumentError(Quoted(flags.name) +
                                      " cannot name a worker; give --name 1 to 64 letters, digits, dots or dashes");
  }
  ASSIGN_OR_RETURN(const WorkerSetup setup, LoadSetup(flags));
  ASSIGN_OR_RETURN(Endpoint endpoint, EndpointFrom(flags, setup.config));
  ASSIGN_OR_RETURN(const StateLock state_lock, LockStateDirectory(flags.state));
  if (!flags.while_locked.empty()) CancelWhenUnused(flags.while_locked, stop);
  RETURN_IF_ERROR(RemoveAbandonedAttempts(setup.work_directory));
  RETURN_IF_ERROR(setup.store.RemoveStaleFiles());

  ASSIGN_OR_RETURN(endpoint.worker_key, LoadOrCreateKey(fs::path(flags.state) / "key"));
  const std::unique_ptr<CoordinatorClient> client = CoordinatorClient::OverGrpc(endpoint);
  v1::Worker worker = DescribeWorker(setup);
  worker.set_name(flags.name);
  worker.set_temporary(!flags.scratch.empty());
  for (const std::string& limit : worker.unenforced()) spdlog::warn("builds have no limit on {}", limit);
  const absl::Duration max_idle = flags.idle_seconds > 0 ? absl::Seconds(flags.idle_seconds) : absl::InfiniteDuration();
  return RunWorker(std::move(worker), setup, *client, stop, max_idle, [&] {
    // It is saved only now, so that a wrong invitation cannot replace one that works.
    if (const absl::Status saved = flags.invitation ? SaveInvitation(*flags.invitation, flags.state) : absl::OkStatus();
        !saved.ok()) {
      spdlog::warn("the next start needs the invitation again: {}", std::string(saved.message()));
    }
    if (setup.config.qemu.empty())
      spdlog::warn("no wheel can be verified here without qemu; run 'apt install qemu-user-static'");
    AnnounceReady("ready: " + flags.name + " has joined " + client->address().ToString());
  });
}

absl::Status PingCoordinator(const Flags& flags, const WorkerConfig& config, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(Endpoint endpoint, EndpointFrom(flags, config));
  endpoint.worker_key = RandomHex(16);
  // Only a caller with a valid token is told that there is no such attempt.
  const absl::Status status = CoordinatorClient::OverGrpc(endpoint)->FindLayers({}, stop).status();
  return absl::IsAborted(status) ? absl::OkStatus() : status;
}

absl::Status RunDoctor(const Flags& flags, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const WorkerSetup setup, LoadSetup(flags));
  const absl::Status reached = PingCoordinator(flags, setup.config, stop);
  const bool has_farm = !flags.coordinator.empty() || EndpointFrom(flags, setup.config).ok();
  const v1::WorkerCheck check = CheckWorker(setup, has_farm ? &reached : nullptr, stop);
  std::vector<TableRow> rows;
  for (const v1::WorkerCheck::Item& item : check.items())
    rows.push_back({item.verdict(), item.subject(), item.detail()});
  std::cout << (flags.json ? Json(check) : FormatTable(rows));
  return check.can_work() ? absl::OkStatus()
                          : absl::AbortedError("this machine cannot be a worker until what is missing is fixed");
}

absl::Status RunExport(const Flags& flags, const CancellationToken& stop) {
  if (isatty(STDOUT_FILENO) != 0)
    return absl::InvalidArgumentError("--export-toolchain writes a tar file; add '> root.tar'");
  ASSIGN_OR_RETURN(const WorkerSetup setup, LoadSetup(flags));
  return ExportToolchain(setup, LowerAndTrim(flags.export_toolchain), Fd(STDOUT_FILENO), stop);
}

absl::Status JoinAsService(const Flags& flags, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const WorkerConfig config, WorkerConfig::Load({}));
  RETURN_IF_ERROR(PingCoordinator(flags, config, stop));
  RETURN_IF_ERROR(StartService(*flags.invitation));
  std::cout << "The service wheelfarm-worker now works for " << flags.invitation->coordinator()
            << ", also after a reboot; 'journalctl -u wheelfarm-worker' has its log.\n";
  return absl::OkStatus();
}

absl::Status Start(Flags flags, bool has_only_join, CancellationToken& stop) {
  if (flags.join) {
    ASSIGN_OR_RETURN(flags.invitation, ReadInvitationFromInput());
    if (has_only_join && CanStartService()) return JoinAsService(flags, stop);
    if (flags.state.empty()) flags.state = fs::path(GetEnv("HOME")) / ".local/state/wheelfarm-worker" / HostName();
  }
  if (flags.check) return RunDoctor(flags, stop);
  if (flags.scratch.empty()) return RunDaemon(flags, stop);
  RETURN_IF_ERROR(MakeDirectories(flags.scratch));
  ASSIGN_OR_RETURN(const ScratchDirectory state, ScratchDirectory::Create(flags.scratch));
  flags.state = state.path();
  return RunDaemon(flags, stop);
}

int RunShell(const Flags& flags, const CancellationToken& stop) {
  const absl::StatusOr<WorkerSetup> setup = LoadSetup(flags);
  const absl::StatusOr<int> exit_status =
      setup.ok() ? OpenShell(*setup, flags.shell, flags.command, stop) : setup.status();
  return exit_status.ok() ? *exit_status : ReportOutcome("wheelfarm-worker", exit_status.status());
}

}  // namespace
}  // namespace wheelfarm

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a bug or lack of memory throws.
  using namespace wheelfarm;       // NOLINT(google-build-using-namespace)
  CancellationToken& stop = CancelOnSignals();
  Flags flags;
  CLI::App app("Builds and verifies wheels for a coordinator. Each build runs in a sandbox.", "wheelfarm-worker");
  CLI::Option* state =
      app.add_option("--state", flags.state, "Directory for builds and toolchains; TensorFlow needs 60 GB")
          ->type_name("DIR");
  app.add_option("--scratch", flags.scratch, "Use a temporary state directory inside DIR, and delete it on exit")
      ->type_name("DIR")
      ->excludes(state);
  CLI::Option* join =
      app.add_flag("--join", flags.join, "Read an invitation from standard input, and save it for later starts");
  app.add_option("--coordinator", flags.coordinator, "The coordinator's gRPC address")
      ->type_name("HOST:PORT")
      ->excludes(join);
  app.add_option("--token-file", flags.token_file, "File with a worker token, such as the coordinator's worker.token")
      ->type_name("FILE")
      ->excludes(join);
  app.add_option("--coordinator-ca", flags.ca, "Use TLS, and verify the coordinator's certificate with this CA")
      ->type_name("FILE")
      ->excludes(join);
  app.add_option("--name", flags.name, "Name of this worker in the farm (default: the host name)")->type_name("NAME");
  app.add_option("--config", flags.config, "TOML file with toolchains and limits")->type_name("FILE");
  app.add_option("--idle-seconds", flags.idle_seconds, "Exit after N seconds without a job")
      ->type_name("N")
      ->check(CLI::Range(1, 1'000'000).description(""));
  app.add_option("--while-locked", flags.while_locked, "Exit once no process holds a lock on this file")
      ->type_name("FILE");
  CLI::Option* check =
      app.add_flag("--check", flags.check, "Report what this machine lacks and how to fix it, then exit");
  app.add_flag("--json", flags.json, "Print the report as JSON")->needs(check);
  CLI::Option* shell = app.add_option("--shell", flags.shell, "Open a shell in the sandbox of a job that failed here")
                           ->type_name("JOB")
                           ->needs(state)
                           ->excludes(check);
  CLI::Option* exporting = app.add_option("--export-toolchain", flags.export_toolchain,
                                          "Print a toolchain that was used here as a tar file, for a cluster's image")
                               ->type_name("FINGERPRINT")
                               ->needs(state)
                               ->excludes(check)
                               ->excludes(shell);
  app.add_option("COMMAND", flags.command, "Command to run instead of the shell; put it after --")
      ->type_name("")
      ->needs(shell);
  app.footer("Example: wheelfarm-worker --state /scratch/wheelfarm --coordinator head:7070 --token-file worker.token");
  if (const std::optional<int> exit_status = ParseCommandLine(app, argc, argv)) return *exit_status;

  LogToStandardError();

  if (shell->count() > 0) return RunShell(flags, stop);
  if (exporting->count() > 0) return ReportOutcome(app.get_name(), RunExport(flags, stop));
  return ReportOutcome(app.get_name(), Start(flags, /*has_only_join=*/argc == 2, stop));
}
