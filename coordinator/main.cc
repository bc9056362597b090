#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <iostream>
#include <thread>

#include "common/base/status.h"
#include "common/http/server.h"
#include "common/net/address.h"
#include "common/program/command_line.h"
#include "common/program/daemon.h"
#include "coordinator/db/job_records.h"
#include "coordinator/maintenance/database_identity.h"
#include "coordinator/maintenance/inventory.h"
#include "coordinator/services.h"

namespace wheelfarm {
namespace {

struct Flags {
  std::string state;
  std::string grpc = "127.0.0.1:7070";
  std::string http = "127.0.0.1:7071";
  std::string config;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_ca;
  bool insecure = false;
  std::string while_locked;
};

absl::Status AdviseOnPort(const absl::Status& status, absl::string_view flag) {
  if (status.ok()) return status;
  const bool busy = absl::IsAlreadyExists(status);
  return {status.code(), absl::StrCat(status.message(),
                                      busy ? "; stop what is using it, or choose another with " : "; correct ", flag)};
}

// Each worker's Bazel holds up to 100 connections, and the usual soft limit is 1,024 files.
void RaiseOpenFileLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

struct Ports {
  static absl::StatusOr<Ports> From(const Flags& flags) {
    Ports ports;
    ASSIGN_OR_RETURN(ports.grpc, HostPort::Parse(flags.grpc));
    ASSIGN_OR_RETURN(ports.http, HostPort::Parse(flags.http));
    if (!flags.tls_cert.empty()) {
      ASSIGN_OR_RETURN(ports.tls, ServerIdentity::Load(flags.tls_cert, flags.tls_key));
      const fs::path beside = fs::path(flags.tls_cert).replace_filename("ca.pem");
      if (!flags.tls_ca.empty() || PathExists(beside)) {
        ASSIGN_OR_RETURN(ports.ca_pem, ReadCertificates(flags.tls_ca.empty() ? beside : fs::path(flags.tls_ca)));
      }
      if (ports.tls->expiry < absl::Now() + absl::Hours(30 * 24))
        spdlog::warn("{} runs out within a month; 'wheelfarm admin certs' renews it", flags.tls_cert);
    } else if (!ports.grpc.IsLoopback() || !ports.http.IsLoopback()) {
      if (!flags.insecure) {
        return absl::InvalidArgumentError(
            "beyond loopback, tokens would cross the network unencrypted; give --tls-cert and --tls-key, which "
            "'wheelfarm admin certs' makes, or --insecure on a network that you trust");
      }
      spdlog::warn("listening beyond loopback: tokens and wheels cross the network unencrypted");
    }
    return ports;
  }

  std::string HttpUrl() const {
    return (tls ? "https://" : "http://") + HostPort{http.IsWildcard() ? HostName() : http.host, http.port}.ToString();
  }

  worker::Invitation Invitation(const CoordinatorConfig& config) const {
    const HostPort own{grpc.IsWildcard() ? HostName() : grpc.host, grpc.port};
    worker::Invitation invitation;
    invitation.set_coordinator(config.public_grpc.empty() ? own.ToString() : config.public_grpc);
    invitation.set_tls(tls.has_value());
    invitation.set_ca_pem(ca_pem);
    return invitation;
  }

  v1::FarmInfo Info(const CoordinatorConfig& config, const Site& site) const {
    v1::FarmInfo info;
    info.set_version(WHEELFARM_VERSION);
    info.set_public_url(site.public_url);
    info.set_public_grpc(config.public_grpc);
    info.set_grpc_port(grpc.port);
    info.set_tls(tls.has_value());
    info.set_ca_pem(ca_pem);
    info.set_private_reads(site.is_private);
    return info;
  }

  HostPort grpc;
  HostPort http;
  std::optional<ServerIdentity> tls;
  std::string ca_pem;
};

// What the coordinator reads from files at its start, and again on SIGHUP.
struct Settings {
  static absl::StatusOr<Settings> Load(const Flags& flags) {
    ASSIGN_OR_RETURN(Ports ports, Ports::From(flags));
    ASSIGN_OR_RETURN(CoordinatorConfig config, CoordinatorConfig::Load(flags.config));
    ASSIGN_OR_RETURN(Catalog catalog, Catalog::Load(config.catalogs));
    return Settings{std::move(ports), std::move(config), std::move(catalog)};
  }

  Ports ports;
  CoordinatorConfig config;
  Catalog catalog;
};

// What outlasts a reload.
struct PersistentState {
  Fd http_listener;
  ProgramArchive archive;
  // It is 0 until the coordinator has listened.
  int grpc_port = 0;
};

// The command contains a token, so it is shown only to a person at a terminal, and never logged.
void PrintStartupInfo(const std::string& public_url, const JoinCommand& join_command) {
  join_command.WriteCommands().IgnoreError();  // It is tried again each second.
  spdlog::info("the dashboard is at {}/", public_url);
  spdlog::info("the command that makes a machine a worker is in {}", join_command.command_file().string());
  if (const fs::path file = join_command.install_command_file(); PathExists(file))
    spdlog::info("for a machine without Wheelfarm, use the command in {}", file.string());
  if (isatty(STDERR_FILENO) != 0) std::cerr << "\n    " << join_command.Command().value_or("") << "\n\n";
}

absl::Status ServeUntilStopped(Services& services, const Flags& flags, Ports ports, PersistentState& persistent) {
  ASSIGN_OR_RETURN(const DashboardFiles files, DashboardFiles::Load());
  const bool is_reload = persistent.grpc_port != 0;
  if (is_reload) ports.grpc.port = persistent.grpc_port;
  const absl::StatusOr<std::unique_ptr<RpcServer>> rpc = RpcServer::Start(
      {ports.grpc, ports.tls, services.tokens, services.limiter, services.reapi_limiter, services.stop},
      [&](const RpcServices& added) { AddRpcMethods(services, added); });
  RETURN_IF_ERROR(AdviseOnPort(rpc.status(), "--grpc"));
  persistent.grpc_port = ports.grpc.port = (*rpc)->port();
  const worker::Invitation invitation = ports.Invitation(services.config);
  ASSIGN_OR_RETURN(const HostPort for_workers, HostPort::Parse(invitation.coordinator()));
  const Installer installer({for_workers.host, ports.http.port}, ports.tls ? ports.tls->certificates : "",
                            services.archive.build_id());
  const Router router = MakeRouter(services, files, ports.Info(services.config, services.site), installer);
  const auto route = [&](const HttpRequest& request) { return router.Serve(request); };
  ASSIGN_OR_RETURN(const std::unique_ptr<HttpServer> http,
                   HttpServer::Start(Fd(fcntl(persistent.http_listener.get(), F_DUPFD_CLOEXEC, 0)),
                                     HttpServer::Threads::kPool, route, ports.tls));
  const JoinCommand join_command(invitation, flags.state, installer.Command());
  std::optional<SlurmPool> slurm;
  if (services.config.slurm)
    slurm.emplace(*services.config.slurm, flags.state, installer.Command(), services.scheduler, services.helpers,
                  [&] { return join_command.Invite(); });
  if (slurm && ports.grpc.IsLoopback() && services.config.public_grpc.empty())
    spdlog::warn("Slurm's workers cannot reach a loopback address from another node; give --grpc and --http others");
  if (is_reload) {
    spdlog::info("reloaded the config, the catalog and the certificate");
  } else {
    PrintStartupInfo(services.site.public_url, join_command);
    AnnounceReady(absl::StrCat("ready: grpc ", ports.grpc.ToString(), " http ", ports.http.ToString()));
  }
  RunBackgroundTasks(services, join_command, slurm ? &*slurm : nullptr);
  return absl::OkStatus();
}

absl::Status Serve(const Flags& flags, const Settings& settings, PersistentState& persistent,
                   const CancellationToken& stop) {
  const CoordinatorConfig& config = settings.config;
  const fs::path state = flags.state;
  ASSIGN_OR_RETURN(const std::unique_ptr<Database> database, OpenStateDatabase(state));
  ASSIGN_OR_RETURN(const std::unique_ptr<Tokens> tokens, Tokens::Open(state, *database, config.is_private));
  ASSIGN_OR_RETURN(const std::unique_ptr<Sessions> sessions, Sessions::Open(*database));

  ASSIGN_OR_RETURN(const BlobStore blobs, BlobStore::Open(state / kBlobsName));
  CacheGrants grants;
  RETURN_IF_ERROR(MakeDirectories(state / kLogsName));
  RETURN_IF_ERROR(SyncDirectory(state));
  LogStore logs(state / kLogsName, *database, blobs);
  RETURN_IF_ERROR(logs.RemoveArchived());
  if (config.webhook) RETURN_IF_ERROR(EnableWebhookOutbox(*database));
  JobEvents events;
  JobWatchers watchers;
  AttemptGrants attempt_grants(grants);
  ActionQueue actions(SteadyNow);
  HelperPool helpers(actions, grants, SteadyNow);
  ASSIGN_OR_RETURN(const std::unique_ptr<Scheduler> scheduler,
                   Scheduler::Start(*database, {&events, &watchers, &attempt_grants, &helpers}, absl::Now,
                                    config.policy, SteadyNow));

  ASSIGN_OR_RETURN(const std::unique_ptr<BazelCache> cache,
                   BazelCache::Open(state / "cache", config.cache_mb << 20, grants));
  ASSIGN_OR_RETURN(const std::unique_ptr<LayerStore> layers,
                   LayerStore::Open(state / kLayersName, *database, absl::Now,
                                    {config.layers_mb << 20, absl::Hours(24 * config.layers_days)},
                                    [&](LayerStore::Layers stored) { scheduler->SetStoredLayers(std::move(stored)); }));

  Ports ports = settings.ports;
  ports.http.port = BoundPort(persistent.http_listener);
  const Site site{config.public_url.empty() ? ports.HttpUrl() : config.public_url, ports.http.port, config.is_private,
                  ports.ca_pem};
  ASSIGN_OR_RETURN(const std::unique_ptr<LabRegistry> lab,
                   LabRegistry::Open(*database, settings.catalog, {site.public_url, TrustArguments(site.public_url)}));
  Services services{config,     settings.catalog, state,    site,    stop,    *sessions, persistent.archive,
                    *database,  *tokens,          blobs,    logs,    *layers, *cache,    grants,
                    *scheduler, events,           watchers, actions, helpers, *lab};
  RETURN_IF_ERROR(ServeUntilStopped(services, flags, ports, persistent));
  tokens->SaveUses().IgnoreError();
  // On a full disk these two fail, and the next start tries again.
  logs.ArchiveEnded().IgnoreError();
  UpdateIdentityFile(state, *database).IgnoreError();
  return absl::OkStatus();
}

// A reload stops every part and starts it again on the same ports, once the new settings are known to be good.
absl::Status ServeAndReload(const Flags& flags, CancellationToken& stop, std::atomic<bool>& is_reload_due) {
  ASSIGN_OR_RETURN(std::optional<Settings> next, Settings::Load(flags));
  ASSIGN_OR_RETURN(const StateLock state_lock, LockStateDirectory(flags.state));
  absl::StatusOr<Fd> http_listener = Listen(next->ports.http);
  RETURN_IF_ERROR(AdviseOnPort(http_listener.status(), "--http"));
  PersistentState persistent{*std::move(http_listener), ProgramArchive(flags.state)};
  if (!flags.while_locked.empty()) CancelWhenUnused(flags.while_locked, stop);
  while (next) {
    const Settings settings = *std::exchange(next, std::nullopt);
    CancellationToken end;
    const CancellationToken::Listener on_stop(stop, [&] { end.Cancel(); });
    std::thread reloader([&] {
      while (!end.Wait(absl::Milliseconds(100))) {
        if (!is_reload_due.exchange(false)) continue;
        absl::StatusOr<Settings> loaded = Settings::Load(flags);
        if (!loaded.ok()) {
          spdlog::error("going on with the earlier settings: {}", std::string(loaded.status().message()));
          continue;
        }
        next = *std::move(loaded);
        end.Cancel();
      }
    });
    absl::Status status = Serve(flags, settings, persistent, end);
    end.Cancel();
    reloader.join();
    if (!status.ok() || stop.cancelled()) return status;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace wheelfarm

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a bug or lack of memory throws.
  using namespace wheelfarm;       // NOLINT(google-build-using-namespace)
  static std::atomic<bool> is_reload_due = false;
  CancellationToken& stop = CancelOnSignals([] { is_reload_due = true; });
  Flags flags;
  CLI::App app("Queues wheel builds, and serves the wheels and Bazel's shared cache.", "wheelfarm-coordinator");
  app.add_option("--state", flags.state, "Directory for the database, wheels, logs, cache and tokens")
      ->type_name("DIR")
      ->required();
  app.add_option("--grpc", flags.grpc, "Address for the command and the workers")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  app.add_option("--http", flags.http, "Address for the dashboard, pip and the cache")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  app.add_option("--config", flags.config, "The config file, in TOML")->type_name("FILE");
  CLI::Option* cert =
      app.add_option("--tls-cert", flags.tls_cert, "A certificate in PEM, for TLS on both ports")->type_name("FILE");
  cert->needs(
      app.add_option("--tls-key", flags.tls_key, "The certificate's private key")->type_name("FILE")->needs(cert));
  app.add_option("--tls-ca", flags.tls_ca, "The CA that joining workers trust (default: ca.pem beside the certificate)")
      ->type_name("FILE")
      ->needs(cert);
  app.add_flag("--insecure", flags.insecure, "Listen beyond loopback without TLS")->excludes(cert);
  app.add_option("--while-locked", flags.while_locked, "Stop once no process holds a lock on this file")
      ->type_name("FILE");
  app.footer(
      "Example: wheelfarm-coordinator --state /var/lib/wheelfarm --grpc 0.0.0.0:7070 --http 0.0.0.0:7071 \\\n"
      "             --tls-cert tls/coordinator.pem --tls-key tls/coordinator.key");
  if (const std::optional<int> exit_status = ParseCommandLine(app, argc, argv)) return *exit_status;
  LogToStandardError();
  RaiseOpenFileLimit();
  return ReportOutcome(app.get_name(), ServeAndReload(flags, stop, is_reload_due));
}
