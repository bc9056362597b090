// Connects every HTTP route and every RPC to the code that serves it.
#include "coordinator/dashboard/pages.h"
#include "coordinator/http/cache_routes.h"
#include "coordinator/http/json_api.h"
#include "coordinator/http/pip_index.h"
#include "coordinator/rpc/methods.h"
#include "coordinator/services.h"

namespace wheelfarm {
namespace {

using enum BlockingHandler::Lane;
using enum Permission;

template <typename Handlers>
Route::Handler BindHandler(Handlers handlers, absl::StatusOr<HttpResponse> (Handlers::*method)(const WebCall&) const) {
  return [handlers, method](const WebCall& call) { return (handlers.*method)(call); };
}

std::vector<Route> ProgramRoutes(Services& services, const DashboardFiles& files) {
  const QueueReader& queue = services.scheduler.reader();
  const auto health = [](const WebCall&) { return HttpResponse::Text(200, "ok"); };
  const PipIndexApi pip{services.catalog, services.wheels, services.machine_index, services.config.package_index};
  const auto static_file = [&](const WebCall& call) { return files.Static(call.subject); };
  const MetricsApi metrics{queue, services.wheels, services.cache, services.blobs, services.database};
  const JobApi jobs{services.planner, services.jobs, services.database};
  const LogApi logs{queue, services.logs, services.database};
  const EventApi events{services.events};
  const WheelApi wheels{services.planner, services.wheels};
  const LabApi lab{services.catalog, services.lab, services.coverage};
  const UsageApi usage{services.catalog, services.wheels, services.maintenance, services.cache};
  const AdministrationApi administration{services.catalog, queue, services.layers, services.token_service,
                                         services.database};
  return {
      {"GET", "/healthz", {}, Route::kText, {}, health},
      {"GET", "/variants/**", kRead, Route::kText, kIndex, BindHandler(pip, &PipIndexApi::OfVariant)},
      {"GET", "/machines/**", kRead, Route::kText, kIndex, BindHandler(pip, &PipIndexApi::OfMachine)},
      {"GET", "/static/*", {}, Route::kText, {}, static_file},
      {"GET", "/metrics", kRead, Route::kText, kPages, BindHandler(metrics, &MetricsApi::Get)},
      {"GET", "/api/v1/plan", kRead, Route::kJson, kPages, BindHandler(jobs, &JobApi::Plan)},
      {"GET", "/api/v1/jobs", kRead, Route::kJson, kPages, BindHandler(jobs, &JobApi::List)},
      {"GET", "/api/v1/jobs/*", kRead, Route::kJson, kPages, BindHandler(jobs, &JobApi::Get)},
      {"GET", "/api/v1/jobs/*/log", kRead, Route::kJson, kScans, BindHandler(logs, &LogApi::Read)},
      {"GET", "/api/v1/jobs/*/log/search", kRead, Route::kJson, kScans, BindHandler(logs, &LogApi::Search)},
      {"GET", "/api/v1/jobs/*/log/line", kRead, Route::kJson, kScans, BindHandler(logs, &LogApi::Line)},
      {"GET", "/api/v1/batches", kRead, Route::kJson, kPages, BindHandler(jobs, &JobApi::Batches)},
      {"GET", "/api/v1/batches/*", kRead, Route::kJson, kPages, BindHandler(jobs, &JobApi::GetBatch)},
      {"GET", "/api/v1/wheels", kRead, Route::kJson, kPages, BindHandler(wheels, &WheelApi::List)},
      {"GET", "/api/v1/wheels/*", kRead, Route::kJson, kPages, BindHandler(wheels, &WheelApi::Get)},
      {"GET", "/api/v1/wheels/*/file", kRead, Route::kJson, kPages, BindHandler(wheels, &WheelApi::File)},
      {"GET", "/api/v1/wheels/*/provenance", kRead, Route::kJson, kPages, BindHandler(wheels, &WheelApi::Provenance)},
      {"GET", "/api/v1/ranking", kRead, Route::kJson, kPages, BindHandler(wheels, &WheelApi::Rank)},
      {"GET", "/api/v1/machines", kRead, Route::kJson, kPages, BindHandler(lab, &LabApi::Machines)},
      {"GET", "/api/v1/orders", kRead, Route::kJson, kPages, BindHandler(lab, &LabApi::Orders)},
      {"GET", "/api/v1/coverage", kRead, Route::kJson, kScans, BindHandler(lab, &LabApi::Coverage)},
      {"GET", "/api/v1/downloads", kAdminister, Route::kJson, kPages, BindHandler(usage, &UsageApi::Downloads)},
      {"GET", "/api/v1/usage", kAdminister, Route::kJson, kScans, BindHandler(usage, &UsageApi::Disk)},
      {"GET", "/api/v1/workers", kRead, Route::kJson, kPages, BindHandler(administration, &AdministrationApi::Workers)},
      {"GET", "/api/v1/layers", kRead, Route::kJson, kPages, BindHandler(administration, &AdministrationApi::Layers)},
      {"GET", "/api/v1/history", kRead, Route::kJson, kPages, BindHandler(jobs, &JobApi::History)},
      {"GET", "/api/v1/events", kRead, Route::kJson, kPages, BindHandler(events, &EventApi::Stream)},
      {"GET", "/api/v1/tokens", kAdminister, Route::kJson, kPages,
       BindHandler(administration, &AdministrationApi::TokenList)},
      {"GET", "/api/v1/audit", kAdminister, Route::kJson, kPages,
       BindHandler(administration, &AdministrationApi::Audit)},
  };
}

// These are open to all, since they serve a client that has no token yet. They give nothing secret away.
std::vector<Route> SetUpRoutes(ProgramArchive& archive, const v1::FarmInfo& info, const Installer& installer) {
  const auto farm = [info](const WebCall& call) {
    v1::FarmInfo own = info;
    own.set_user(call.caller.name);
    own.set_role(call.caller.role);
    return JsonResponse(own);
  };
  const auto script = [installer](const WebCall&) -> absl::StatusOr<HttpResponse> {
    ASSIGN_OR_RETURN(const std::string text, installer.Script());
    return HttpResponse::Text(200, text);
  };
  const auto programs = [&archive](const WebCall&) -> absl::StatusOr<HttpResponse> {
    ASSIGN_OR_RETURN(Fd file, archive.Open());
    return HttpResponse::File(std::move(file));
  };
  return {{"GET", "/api/v1/farm", {}, Route::kJson, kPages, farm},
          {"GET", Installer::kScriptPath, {}, Route::kText, kPages, script},
          {"GET", Installer::kArchivePath, {}, Route::kText, kScans, programs}};
}

std::vector<Route> DashboardRoutes(Services& services, const PageFrame& frame) {
  const SignInPages sign_in{frame, services.tokens, services.sessions};
  const ListPages lists{frame,
                        services.catalog,
                        services.jobs,
                        services.scheduler.reader(),
                        services.database,
                        services.config.slurm.has_value()};
  const JobPages jobs{frame,
                      services.catalog,
                      services.jobs,
                      services.wheels,
                      services.submitter,
                      services.scheduler,
                      services.database};
  const WheelPages wheels{frame, services.planner, services.jobs, services.wheels};
  const RequestPages requests{
      frame,          services.planner, services.submitter, services.config.source_policy, services.uploads,
      services.blobs, services.database};
  return {
      {"GET", "/", kRead, Route::kHtml, kPages, BindHandler(lists, &ListPages::Overview)},
      {"GET", "/jobs", kRead, Route::kHtml, kPages, BindHandler(lists, &ListPages::Jobs)},
      {"GET", "/jobs/*", kRead, Route::kHtml, kPages, BindHandler(jobs, &JobPages::Show)},
      {"GET", "/wheels", kRead, Route::kHtml, kPages, BindHandler(wheels, &WheelPages::List)},
      {"POST", "/wheels", kRead, Route::kHtml, kPages, BindHandler(wheels, &WheelPages::List)},
      {"GET", "/wheels/*", kRead, Route::kHtml, kPages, BindHandler(wheels, &WheelPages::Show)},
      {"GET", "/workers", kRead, Route::kHtml, kPages, BindHandler(lists, &ListPages::Workers)},
      {"GET", "/request", kRead, Route::kHtml, kPages, BindHandler(requests, &RequestPages::Show)},
      {"POST", "/request", kRead, Route::kHtml, kPages, BindHandler(requests, &RequestPages::Show)},
      {"GET", "/sign-in", {}, Route::kHtml, kPages, BindHandler(sign_in, &SignInPages::Show)},
      {"POST", "/sign-in", {}, Route::kHtml, kPages, BindHandler(sign_in, &SignInPages::SignIn)},
      {"POST", "/sign-out", {}, Route::kHtml, kPages, BindHandler(sign_in, &SignInPages::SignOut)},
      {"POST", "/submit", kSubmit, Route::kHtml, kChanges, BindHandler(requests, &RequestPages::Submit)},
      {"POST", "/jobs/*/cancel", kSubmit, Route::kHtml, kChanges, BindHandler(jobs, &JobPages::Cancel)},
      {"POST", "/jobs/*/retry", kSubmit, Route::kHtml, kChanges, BindHandler(jobs, &JobPages::Retry)},
      {"POST", "/jobs/*/share", kSubmit, Route::kHtml, kChanges, BindHandler(jobs, &JobPages::ChangeSharing)},
      {"POST", "/wheels/*/yank", kSubmit, Route::kHtml, kChanges, BindHandler(wheels, &WheelPages::Yank)},
  };
}

std::vector<Route> WheelhouseRoutes(Services& services, const PageFrame& frame) {
  const MachinePages machines{frame, services.catalog, services.lab, services.coverage};
  const BatchPages batches{frame, services.planner, services.submitter, services.database};
  const UsagePage usage{frame, services.catalog, services.wheels, services.maintenance, services.cache};
  return {
      {"GET", "/machines", kRead, Route::kHtml, kScans, BindHandler(machines, &MachinePages::Show)},
      {"POST", "/machines/add", kAdminister, Route::kHtml, kChanges, BindHandler(machines, &MachinePages::AddMachine)},
      {"POST", "/machines/remove", kAdminister, Route::kHtml, kChanges,
       BindHandler(machines, &MachinePages::RemoveMachine)},
      {"POST", "/machines/add-order", kAdminister, Route::kHtml, kChanges,
       BindHandler(machines, &MachinePages::AddOrder)},
      {"POST", "/machines/remove-order", kAdminister, Route::kHtml, kChanges,
       BindHandler(machines, &MachinePages::RemoveOrder)},
      {"GET", "/batches", kRead, Route::kHtml, kPages, BindHandler(batches, &BatchPages::List)},
      {"GET", "/batches/*", kRead, Route::kHtml, kPages, BindHandler(batches, &BatchPages::Show)},
      {"POST", "/batches/submit", kSubmit, Route::kHtml, kChanges, BindHandler(batches, &BatchPages::Submit)},
      {"POST", "/batches/*/retry", kSubmit, Route::kHtml, kChanges, BindHandler(batches, &BatchPages::Retry)},
      {"POST", "/batches/*/cancel", kSubmit, Route::kHtml, kChanges, BindHandler(batches, &BatchPages::Cancel)},
      {"GET", "/usage", kAdminister, Route::kHtml, kScans, BindHandler(usage, &UsagePage::Show)},
  };
}

}  // namespace

Router MakeRouter(Services& services, const DashboardFiles& files, const v1::FarmInfo& info,
                  const Installer& installer) {
  const PageFrame frame{files, services.site, services.tokens};
  Router::Handlers handlers{ProgramRoutes(services, files)};
  for (Route& route : DashboardRoutes(services, frame)) handlers.routes.push_back(std::move(route));
  for (Route& route : WheelhouseRoutes(services, frame)) handlers.routes.push_back(std::move(route));
  for (Route& route : SetUpRoutes(services.archive, info, installer)) handlers.routes.push_back(std::move(route));
  handlers.serve_cache = [&](const HttpRequest& request, absl::string_view path) {
    return ServeCache(services.cache, services.cache_grants, services.tokens, request, path);
  };
  handlers.error_page = [frame](const WebCall& call, const absl::Status& status) {
    return frame.ShowError(call, status);
  };
  return {std::move(handlers),           services.site, services.tokens, services.sessions, services.limiter,
          services.config.source_policy, services.stop};
}

void AddRpcMethods(Services& services, const RpcServices& rpc) {
  Service& farm = rpc.farm;
  const CoordinatorConfig& config = services.config;
  Database& database = services.database;
  AddSubmitMethods(farm, services.planner, services.submitter, database);
  AddUploadMethods(farm, config.source_policy, services.uploads, services.blobs);
  AddJobMethods(farm, services.jobs, services.scheduler, services.watchers, services.logs, database);
  AddWheelMethods(farm, services.wheels, services.planner, database);
  AddLabMethods(farm, services.lab, services.coverage);
  AddMaintenanceMethods(farm, services.maintenance, services.cache, database);
  AddCacheMethods(farm, services.cache, config.external_cache.has_value(), services.layers, services.scheduler.reader(),
                  database);
  AddAdministrationMethods(farm, services.scheduler, services.token_service, database);
  AddWorkerMethods(rpc.workers, services.scheduler, services.blobs, services.logs, services.layers, services.helpers,
                   {config.policy.sync_interval(), services.site.http_port, config.external_cache, config.has_helpers,
                    config.ExtraHelperSlots(), config.lab_test});
  AddHelperMethods(rpc.helpers, services.helpers, services.actions, services.cache);
  const ReapiAccess access{services.cache, services.cache_grants, services.tokens};
  AddReapiCacheMethods(rpc.reapi, access);
  AddReapiExecutionMethods(rpc.reapi, access, services.actions);
}

}  // namespace wheelfarm
