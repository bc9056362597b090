#include "coordinator/http/json_api.h"

#include "common/base/text.h"
#include "coordinator/api/ranking.h"
#include "coordinator/db/batch_records.h"
#include "coordinator/db/build_records.h"
#include "coordinator/http/fields.h"

namespace wheelfarm {
namespace {

template <typename Message>
absl::StatusOr<HttpResponse> AsJson(const absl::StatusOr<Message>& result) {
  RETURN_IF_ERROR(result.status());
  return JsonResponse(*result);
}

}  // namespace

absl::StatusOr<HttpResponse> JobApi::Plan(const WebCall& call) const {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::Request>(call.fields, planner.catalog()));
  return AsJson(planner.Plan(request));
}

absl::StatusOr<HttpResponse> JobApi::List(const WebCall& call) const {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::ListJobsRequest>(call.fields, planner.catalog()));
  return AsJson(jobs.List(call.caller, request));
}

absl::StatusOr<HttpResponse> JobApi::Get(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t id, IdFromPath(call));
  return AsJson(jobs.Get(call.caller, id));
}

absl::StatusOr<HttpResponse> JobApi::GetBatch(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t id, IdFromPath(call));
  return AsJson(ReadBatch(database, id));
}

absl::StatusOr<HttpResponse> JobApi::Batches(const WebCall& call) const {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::ListBatchesRequest>(call.fields, planner.catalog()));
  return AsJson(ListBatches(database, request));
}

absl::StatusOr<HttpResponse> JobApi::History(const WebCall& /*call*/) const {
  return AsJson(ReadHistory(database, absl::Now()));
}

absl::StatusOr<HttpResponse> WheelApi::List(const WebCall& call) const {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::ListWheelsRequest>(call.fields, planner.catalog()));
  return AsJson(wheels.List(request));
}

absl::StatusOr<HttpResponse> WheelApi::Rank(const WebCall& call) const {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::RankWheelsRequest>(call.fields, planner.catalog()));
  return AsJson(RankWheels(wheels, planner, request));
}

absl::StatusOr<HttpResponse> WheelApi::Get(const WebCall& call) const { return AsJson(wheels.Get(call.subject)); }

absl::StatusOr<HttpResponse> WheelApi::File(const WebCall& call) const {
  ASSIGN_OR_RETURN(const v1::Wheel wheel, wheels.Get(call.subject));
  ASSIGN_OR_RETURN(Fd file, wheels.StartDownload(call.caller, wheel));
  HttpResponse response = HttpResponse::FileOrRange(std::move(file), wheel.file().sha256(), call.request);
  response.headers["Content-Disposition"] = "attachment; filename*=UTF-8''" + UrlEscape(wheel.filename());
  return response;
}

absl::StatusOr<HttpResponse> WheelApi::Provenance(const WebCall& call) const {
  ASSIGN_OR_RETURN(const v1::Wheel wheel, wheels.Get(call.subject));
  ASSIGN_OR_RETURN(Fd file, wheels.OpenProvenance(call.caller, wheel));
  HttpResponse response = HttpResponse::File(std::move(file));
  response.headers["Content-Type"] = "application/json";
  return response;
}

absl::StatusOr<HttpResponse> LabApi::Machines(const WebCall& call) const {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::ListMachinesRequest>(call.fields, catalog));
  return AsJson(lab.ListMachines(request));
}

absl::StatusOr<HttpResponse> LabApi::Orders(const WebCall& /*call*/) const { return JsonResponse(lab.ListOrders()); }

absl::StatusOr<HttpResponse> LabApi::Coverage(const WebCall& call) const {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::CoverageRequest>(call.fields, catalog));
  return AsJson(coverage.Get(call.caller, request));
}

absl::StatusOr<HttpResponse> UsageApi::Downloads(const WebCall& call) const {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::ListDownloadsRequest>(call.fields, catalog));
  return AsJson(wheels.ListDownloads(request));
}

absl::StatusOr<HttpResponse> UsageApi::Disk(const WebCall& /*call*/) const {
  return AsJson(ReadDiskUsage(maintenance, cache));
}

absl::StatusOr<HttpResponse> AdministrationApi::Workers(const WebCall& call) const {
  return JsonResponse(ListWorkers(queue, FieldValue(call.fields, "name")));
}

absl::StatusOr<HttpResponse> AdministrationApi::Layers(const WebCall& /*call*/) const {
  return JsonResponse(ListLayers(layers));
}

absl::StatusOr<HttpResponse> AdministrationApi::TokenList(const WebCall& /*call*/) const {
  return JsonResponse(tokens.List());
}

absl::StatusOr<HttpResponse> AdministrationApi::Audit(const WebCall& call) const {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::ListAuditRequest>(call.fields, catalog));
  return AsJson(ListAudit(database, request));
}

}  // namespace wheelfarm
