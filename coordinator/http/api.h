// The routes for programs, which docs/api.md lists.
#pragma once

#include <google/protobuf/message.h>

#include "coordinator/http/call.h"

namespace wheelfarm {

HttpResponse JsonResponse(const google::protobuf::Message& message);

absl::StatusOr<HttpResponse> ApiPlan(const WebCall& call);
absl::StatusOr<HttpResponse> ApiJobs(const WebCall& call);
absl::StatusOr<HttpResponse> ApiJob(const WebCall& call);
absl::StatusOr<HttpResponse> ApiBatch(const WebCall& call);
absl::StatusOr<HttpResponse> ApiWheels(const WebCall& call);
absl::StatusOr<HttpResponse> ApiRanking(const WebCall& call);
absl::StatusOr<HttpResponse> ApiWheel(const WebCall& call);
absl::StatusOr<HttpResponse> ApiWheelFile(const WebCall& call);
absl::StatusOr<HttpResponse> ApiProvenance(const WebCall& call);
absl::StatusOr<HttpResponse> ApiWorkers(const WebCall& call);
absl::StatusOr<HttpResponse> ApiLayers(const WebCall& call);
absl::StatusOr<HttpResponse> ApiHistory(const WebCall& call);
absl::StatusOr<HttpResponse> ApiTokens(const WebCall& call);
absl::StatusOr<HttpResponse> ApiAudit(const WebCall& call);

// In log_routes.cc, event_stream.cc and metrics.cc.
absl::StatusOr<HttpResponse> ApiLog(const WebCall& call);
absl::StatusOr<HttpResponse> ApiLogSearch(const WebCall& call);
absl::StatusOr<HttpResponse> ApiLogLine(const WebCall& call);
absl::StatusOr<HttpResponse> ApiEvents(const WebCall& call);
absl::StatusOr<HttpResponse> ApiMetrics(const WebCall& call);

}  // namespace wheelfarm
