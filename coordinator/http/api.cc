#include "coordinator/http/api.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/api/queries.h"
#include "coordinator/api/ranking.h"
#include "coordinator/artifacts/wheels.h"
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

// Of an RPC whose request is the query.
template <typename Request, typename Response>
absl::StatusOr<HttpResponse> Mirror(const WebCall& call,
                                    absl::StatusOr<Response> (*read)(const Services&, const Request&)) {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<Request>(call.fields, call.farm.catalog));
  return AsJson(read(call.farm, request));
}

}  // namespace

HttpResponse JsonResponse(const google::protobuf::Message& message) {
  HttpResponse response = HttpResponse::Bytes(Json(message, /*indented=*/false));
  response.headers["Content-Type"] = "application/json";
  return response;
}

absl::StatusOr<HttpResponse> ApiPlan(const WebCall& call) {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::Request>(call.fields, call.farm.catalog));
  return AsJson(PlanOnFarm(call.farm, request));
}

absl::StatusOr<HttpResponse> ApiJobs(const WebCall& call) {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::ListJobsRequest>(call.fields, call.farm.catalog));
  return AsJson(ListJobs(call.farm, call.caller, request));
}

absl::StatusOr<HttpResponse> ApiWheels(const WebCall& call) { return Mirror(call, ListWheels); }
absl::StatusOr<HttpResponse> ApiRanking(const WebCall& call) { return Mirror(call, RankWheels); }

absl::StatusOr<HttpResponse> ApiJob(const WebCall& call) {
  ASSIGN_OR_RETURN(const int64_t id, IdIn(call));
  return AsJson(GetJob(call.farm, call.caller, id));
}

absl::StatusOr<HttpResponse> ApiBatch(const WebCall& call) {
  ASSIGN_OR_RETURN(const int64_t id, IdIn(call));
  return AsJson(ReadBatch(call.farm.database, id));
}

absl::StatusOr<HttpResponse> ApiWheel(const WebCall& call) { return AsJson(GetWheel(call.farm, call.subject)); }

absl::StatusOr<HttpResponse> ApiWheelFile(const WebCall& call) {
  ASSIGN_OR_RETURN(const v1::Wheel wheel, GetWheel(call.farm, call.subject));
  ASSIGN_OR_RETURN(Fd file, StartDownload(call.farm, call.caller, wheel));
  HttpResponse response = HttpResponse::FileOrRange(std::move(file), wheel.file().sha256(), call.request);
  response.headers["Content-Disposition"] = "attachment; filename*=UTF-8''" + UrlEscaped(wheel.filename());
  return response;
}

absl::StatusOr<HttpResponse> ApiProvenance(const WebCall& call) {
  ASSIGN_OR_RETURN(const v1::Wheel wheel, GetWheel(call.farm, call.subject));
  ASSIGN_OR_RETURN(Fd file, OpenProvenance(call.farm, call.caller, wheel));
  HttpResponse response = HttpResponse::File(std::move(file));
  response.headers["Content-Type"] = "application/json";
  return response;
}

absl::StatusOr<HttpResponse> ApiWorkers(const WebCall& call) {
  return JsonResponse(WorkersNamed(call.farm, FieldValue(call.fields, "name")));
}

absl::StatusOr<HttpResponse> ApiLayers(const WebCall& call) { return JsonResponse(ListLayers(call.farm)); }

absl::StatusOr<HttpResponse> ApiHistory(const WebCall& call) {
  return AsJson(ReadHistory(call.farm.database, absl::Now()));
}

absl::StatusOr<HttpResponse> ApiTokens(const WebCall& call) { return JsonResponse(ListTokens(call.farm)); }

absl::StatusOr<HttpResponse> ApiAudit(const WebCall& call) {
  ASSIGN_OR_RETURN(const auto request, MessageFrom<v1::ListAuditRequest>(call.fields, call.farm.catalog));
  return AsJson(ListAudit(call.farm.database, request));
}

}  // namespace wheelfarm
