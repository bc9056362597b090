// Formats the farm's jobs, wheels, workers and layers as text for people. Text that came from the farm is made
// printable. Unless a comment says otherwise, a result is whole lines.
#pragma once

#include <string>

#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

std::string FormatJobTable(const v1::ListJobsResponse& response);
std::string FormatWheelTable(const v1::ListWheelsResponse& response);
std::string FormatLayerTable(const v1::ListLayersResponse& response);
std::string FormatWorkerTable(const v1::ListWorkersResponse& response);
std::string FormatJobDetails(const v1::Job& job);
std::string FormatDiagnosis(const v1::Diagnosis& diagnosis);

// Returns the ranked wheels, and then the command that installs the best one or builds one that would run.
std::string FormatWheelRanking(const v1::RankWheelsResponse& response);

// Says which job a submission got, whether that job existed already, and what the farm warned of.
std::string FormatSubmission(const v1::SubmitResponse& response);

// Returns a line for each check, with its latest result.
std::string FormatCheckTable(const v1::Report& report);

// Returns the wheel's pip command, or the command that downloads it if it has none. There is no line break.
std::string FormatInstallCommand(const v1::Wheel& wheel);

// Returns a phrase such as "idle" or "running job 12, and drained", which the caller must make printable.
std::string FormatWorkerStatus(const v1::Worker& worker);

// Returns the time to the minute, in the local time zone, with no line break.
std::string FormatLocalTime(const google::protobuf::Timestamp& stamp);

}  // namespace wheelfarm
