#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <thread>

#include "common/base/command_line.h"
#include "common/base/daemon.h"
#include "common/base/network.h"
#include "common/base/status.h"
#include "coordinator/cache_tokens.h"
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

void KeepHouse(const Farm& farm, const StopFlag& stop) {
  absl::Status last;
  GpuChecks gpu_checks(farm.database, farm.dispatcher, absl::Now);
  for (int64_t seconds = 0; !stop.Wait(absl::Seconds(1)); ++seconds) {
    absl::Status status = farm.dispatcher.Tick();
    status.Update(gpu_checks.Tick());
    status.Update(farm.logs.ArchiveEnded());
    status.Update(farm.cache.Maintain());
    if (seconds % 60 == 0) status.Update(farm.layers.Evict());
    if (!status.ok() && status != last) spdlog::error("{}", std::string(status.message()));
    last = status;
  }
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
  }
}

absl::Status Serve(const Flags& flags, StopFlag& stop) {
  ASSIGN_OR_RETURN(HostPort grpc_address, HostPort::Parse(flags.grpc));
  ASSIGN_OR_RETURN(HostPort http_address, HostPort::Parse(flags.http));
  ASSIGN_OR_RETURN(const CoordinatorConfig config, CoordinatorConfig::Load(flags.config));
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load(config.catalogs));

  const fs::path state = flags.state;
  ASSIGN_OR_RETURN(const Fd state_lock, ClaimStateDirectory(state));
  ASSIGN_OR_RETURN(const std::unique_ptr<Database> database, Database::Open(state / kDatabaseName));
  ASSIGN_OR_RETURN(const Tokens tokens, Tokens::LoadOrCreate(state));
  ASSIGN_OR_RETURN(const BlobStore blobs, BlobStore::Open(state / kBlobsName, BlobStore::Durability::kSynced));
  CacheGrants grants;
  RETURN_IF_ERROR(AdmitCacheTokens(*database, grants));
  RETURN_IF_ERROR(MakeDirectories(state / kLogsName));
  RETURN_IF_ERROR(SyncDirectory(state));
  LogStore logs(state / kLogsName, *database, blobs);
  ASSIGN_OR_RETURN(const std::unique_ptr<Dispatcher> dispatcher,
                   Dispatcher::Start(*database, grants, absl::Now, config.times));
  ASSIGN_OR_RETURN(const std::unique_ptr<BazelCache> cache,
                   BazelCache::Open(state / "cache", config.cache_mb << 20, grants));
  ASSIGN_OR_RETURN(
      const std::unique_ptr<LayerStore> layers,
      LayerStore::Open(state / kLayersName, *database, absl::Now,
                       {config.layers_mb << 20, absl::Hours(24 * config.layers_days)},
                       [&](LayerStore::Layers stored) { dispatcher->SetStoredLayers(std::move(stored)); }));

  Keeper keeper({state, *database, blobs, logs, *layers}, config.retention, absl::Now);

  absl::StatusOr<Fd> http_listener = Listen(http_address);
  RETURN_IF_ERROR(AdviseOnPort(http_listener.status(), "--http"));
  http_address.port = BoundPort(*http_listener);
  const HostPort reachable{http_address.IsWildcard() ? HostName() : http_address.host, http_address.port};
  const Farm farm{config,
                  catalog,
                  tokens,
                  *database,
                  blobs,
                  logs,
                  *layers,
                  *cache,
                  grants,
                  *dispatcher,
                  keeper,
                  stop,
                  config.public_url.empty() ? "http://" + reachable.ToString() : config.public_url,
                  http_address.port};
  ASSIGN_OR_RETURN(const std::unique_ptr<HttpServer> http,
                   HttpServer::Start(*std::move(http_listener), HttpServer::Threads::kPool,
                                     [&farm](const HttpRequest& request) { return Route(farm, request); }));
  const absl::StatusOr<std::unique_ptr<RpcServer>> rpc = RpcServer::Start(farm, grpc_address);
  RETURN_IF_ERROR(AdviseOnPort(rpc.status(), "--grpc"));
  grpc_address.port = (*rpc)->port();

  if (!grpc_address.IsLoopback() || !http_address.IsLoopback()) {
    spdlog::warn("listening beyond loopback: tokens and wheels cross the network unencrypted");
  }
  if (!flags.while_locked.empty()) StopWhenUnused(flags.while_locked, stop);
  AnnounceReady(absl::StrCat("ready: grpc ", grpc_address.ToString(), " http ", http_address.ToString()));
  const std::jthread collector([&] { CollectGarbageHourly(farm); });
  KeepHouse(farm, stop);
  return logs.ArchiveEnded();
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
  app.add_option("--while-locked", flags.while_locked, "Stop once no process holds a lock on this file")
      ->type_name("FILE");
  app.footer("Example: wheelfarm-coordinator --state /var/lib/wheelfarm --grpc 0.0.0.0:7070 --http 0.0.0.0:7071");
  if (const std::optional<int> exit_status = ParseCommandLine(app, argc, argv)) return *exit_status;
  LogToStandardError();
  RaiseOpenFileLimit();
  return ReportOutcome(app.get_name(), Serve(flags, stop));
}
