#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <thread>

#include "common/base/command_line.h"
#include "common/base/daemon.h"
#include "common/base/network.h"
#include "common/base/status.h"
#include "coordinator/config.h"
#include "coordinator/farm.h"
#include "coordinator/keeping/inventory.h"
#include "coordinator/rpc/server.h"
#include "coordinator/scheduler/gpu_checks.h"
#include "coordinator/web/routes.h"

namespace wheelfarm {
namespace {

struct Flags {
  std::string state;
  std::string grpc = "127.0.0.1:7070";
  std::string http = "127.0.0.1:7071";
  std::string config;
  std::string tls_cert;
  std::string tls_key;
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

// Logs each new error of `work`.
void EverySecond(const StopFlag& stop, absl::FunctionRef<absl::Status(int64_t seconds)> work) {
  absl::Status last;
  for (int64_t seconds = 0; !stop.Wait(absl::Seconds(1)); ++seconds) {
    const absl::Status status = work(seconds);
    if (!status.ok() && status != last) spdlog::error("{}", std::string(status.message()));
    last = status;
  }
}

void KeepTime(const Farm& farm) {
  GpuChecks gpu_checks(farm.database, farm.dispatcher, absl::Now);
  EverySecond(farm.stop, [&](int64_t /*seconds*/) {
    farm.calls.Tick();
    absl::Status status = farm.dispatcher.Tick();
    status.Update(gpu_checks.Tick());
    status.Update(farm.cache.Maintain());
    return status;
  });
}

// Compressing a large log takes longer than a lease can wait.
void KeepFiles(const Farm& farm) {
  EverySecond(farm.stop, [&](int64_t seconds) {
    absl::Status status = farm.logs.ArchiveEnded(farm.stop);
    if (seconds % 60 == 0) status.Update(farm.layers.Evict());
    return status;
  });
}

// Not at once, so that an administrator who has changed the retention can try a dry run first.
void CollectGarbageHourly(const Farm& farm) {
  while (!farm.stop.Wait(absl::Hours(1))) {
    const absl::StatusOr<v1::CollectGarbageResponse> collected = farm.keeper.CollectGarbage(/*dry_run=*/false);
    if (!collected.ok()) {
      spdlog::warn("no garbage was collected: {}", std::string(collected.status().message()));
      continue;
    }
    for (const auto& item : collected->items()) spdlog::info("removed {}: {}", item.name(), item.reason());
    if (collected->items().empty()) continue;
    const Deed deed{{}, "gc", absl::StrCat(collected->items_size(), " files of the store")};
    farm.database.Write([&](Sqlite& sqlite) { return RecordDone(sqlite, deed, absl::Now()); }).IgnoreError();
  }
}

struct Ports {
  static absl::StatusOr<Ports> From(const Flags& flags) {
    Ports ports;
    ASSIGN_OR_RETURN(ports.grpc, HostPort::Parse(flags.grpc));
    ASSIGN_OR_RETURN(ports.http, HostPort::Parse(flags.http));
    if (!flags.tls_cert.empty()) {
      ASSIGN_OR_RETURN(ports.tls, ServerIdentity::Load(flags.tls_cert, flags.tls_key));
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

  HostPort grpc;
  HostPort http;
  std::optional<ServerIdentity> tls;
};

absl::Status ServeUntilStopped(const Farm& farm, const Flags& flags, Ports ports, Fd http_listener, StopFlag& stop) {
  const auto route = [&farm](const HttpRequest& request) { return Route(farm, request); };
  ASSIGN_OR_RETURN(const std::unique_ptr<HttpServer> http,
                   HttpServer::Start(std::move(http_listener), HttpServer::Threads::kPool, route, ports.tls));
  const absl::StatusOr<std::unique_ptr<RpcServer>> rpc = RpcServer::Start(farm, ports.grpc, ports.tls);
  RETURN_IF_ERROR(AdviseOnPort(rpc.status(), "--grpc"));
  ports.grpc.port = (*rpc)->port();
  if (!flags.while_locked.empty()) StopWhenUnused(flags.while_locked, stop);
  AnnounceReady(absl::StrCat("ready: grpc ", ports.grpc.ToString(), " http ", ports.http.ToString()));
  const std::jthread collector([&] { CollectGarbageHourly(farm); });
  const std::jthread archiver([&] { KeepFiles(farm); });
  KeepTime(farm);
  return absl::OkStatus();
}

absl::Status Serve(const Flags& flags, StopFlag& stop) {
  ASSIGN_OR_RETURN(Ports ports, Ports::From(flags));
  ASSIGN_OR_RETURN(const CoordinatorConfig config, CoordinatorConfig::Load(flags.config));
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load(config.catalogs));

  const fs::path state = flags.state;
  ASSIGN_OR_RETURN(const Fd state_lock, ClaimStateDirectory(state));
  ASSIGN_OR_RETURN(const std::unique_ptr<Database> database, Database::Open(state / kDatabaseName));
  ASSIGN_OR_RETURN(const std::unique_ptr<Tokens> tokens, Tokens::Open(state, *database, config.is_private));
  Calls calls(config.call_limits, absl::Now);
  ASSIGN_OR_RETURN(const BlobStore blobs, BlobStore::Open(state / kBlobsName, BlobStore::Durability::kSynced));
  CacheGrants grants;
  RETURN_IF_ERROR(MakeDirectories(state / kLogsName));
  RETURN_IF_ERROR(SyncDirectory(state));
  LogStore logs(state / kLogsName, *database, blobs);
  RETURN_IF_ERROR(logs.RemoveArchived());
  ASSIGN_OR_RETURN(const std::unique_ptr<Dispatcher> dispatcher,
                   Dispatcher::Start(*database, grants, absl::Now, config.policy));
  ASSIGN_OR_RETURN(const std::unique_ptr<BazelCache> cache,
                   BazelCache::Open(state / "cache", config.cache_mb << 20, grants));
  ASSIGN_OR_RETURN(
      const std::unique_ptr<LayerStore> layers,
      LayerStore::Open(state / kLayersName, *database, absl::Now,
                       {config.layers_mb << 20, absl::Hours(24 * config.layers_days)},
                       [&](LayerStore::Layers stored) { dispatcher->SetStoredLayers(std::move(stored)); }));

  Keeper keeper({state, *database, blobs, logs, *layers}, config.retention, absl::Now);

  absl::StatusOr<Fd> http_listener = Listen(ports.http);
  RETURN_IF_ERROR(AdviseOnPort(http_listener.status(), "--http"));
  ports.http.port = BoundPort(*http_listener);
  const std::string public_url = config.public_url.empty() ? ports.HttpUrl() : config.public_url;
  const Farm farm{config, catalog, *tokens,     calls,  *database, blobs,      logs,           *layers,
                  *cache, grants,  *dispatcher, keeper, stop,      public_url, ports.http.port};
  RETURN_IF_ERROR(ServeUntilStopped(farm, flags, ports, *std::move(http_listener), stop));
  logs.ArchiveEnded().IgnoreError();  // On a full disk they stay as they are, and the next start tries again.
  return absl::OkStatus();
}

}  // namespace
}  // namespace wheelfarm

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a bug or lack of memory throws.
  using namespace wheelfarm;       // NOLINT(google-build-using-namespace)
  StopFlag& stop = StopOnSignals();
  Flags flags;
  CLI::App app("Queues wheel builds, and serves the wheels and Bazel's shared cache.", "wheelfarm-coordinator");
  app.add_option("--state", flags.state, "Directory for the database, wheels, logs, cache and tokens")
      ->type_name("DIR")
      ->required();
  app.add_option("--grpc", flags.grpc, "Address for the command and the workers")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  app.add_option("--http", flags.http, "Address for pip and the cache")->type_name("HOST:PORT")->capture_default_str();
  app.add_option("--config", flags.config, "Settings, in TOML")->type_name("FILE");
  CLI::Option* cert =
      app.add_option("--tls-cert", flags.tls_cert, "A certificate in PEM, for TLS on both ports")->type_name("FILE");
  cert->needs(app.add_option("--tls-key", flags.tls_key, "Its private key")->type_name("FILE")->needs(cert));
  app.add_flag("--insecure", flags.insecure, "Listen beyond loopback without TLS")->excludes(cert);
  app.add_option("--while-locked", flags.while_locked, "Stop once no process holds a lock on this file")
      ->type_name("FILE");
  app.footer(
      "Example: wheelfarm-coordinator --state /var/lib/wheelfarm --grpc 0.0.0.0:7070 --http 0.0.0.0:7071 \\\n"
      "             --tls-cert tls/coordinator.pem --tls-key tls/coordinator.key");
  if (const std::optional<int> exit_status = ParseCommandLine(app, argc, argv)) return *exit_status;
  LogToStandardError();
  RaiseOpenFileLimit();
  return ReportOutcome(app.get_name(), Serve(flags, stop));
}
