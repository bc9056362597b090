// The farm's messages as text for people, or as JSON. Text from the farm is made printable.
#pragma once

#include <google/protobuf/message.h>

#include <string>

#include "common/base/json.h"
#include "common/format/format.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

std::string JobsTable(const v1::ListJobsResponse& response);
std::string WheelsTable(const v1::ListWheelsResponse& response);
std::string RankingText(const v1::RankWheelsResponse& response);
std::string LayersTable(const v1::ListLayersResponse& response);
std::string WorkersTable(const v1::ListWorkersResponse& response);
std::string JobDetails(const v1::Job& job);
std::string DiagnosisText(const v1::Diagnosis& diagnosis);

// "idle", or "running job 12, and drained".
std::string WorkerState(const v1::Worker& worker);

// To the minute.
std::string LocalTime(const google::protobuf::Timestamp& stamp);

// One line for each check, as it last went.
std::string ReportLines(const v1::Report& report);

}  // namespace wheelfarm
