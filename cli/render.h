// The farm's messages as text for people, or as JSON. Text from the farm is made printable.
#pragma once

#include <google/protobuf/message.h>

#include <string>

#include "common/base/json.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

std::string JobsTable(const v1::ListJobsResponse& response);
std::string WheelsTable(const v1::ListWheelsResponse& response);
std::string RankingText(const v1::RankWheelsResponse& response);
std::string LayersTable(const v1::ListLayersResponse& response);
std::string WorkersTable(const v1::ListWorkersResponse& response);
std::string JobDetails(const v1::Job& job);
std::string DiagnosisText(const v1::Diagnosis& diagnosis);

// "minitf 2.8.0+cpu.h1a2b3c4d, Python 3.11".
std::string JobTitle(const v1::Job& job);

// "alice and bob (high priority)": those who still want it.
std::string Askers(const v1::Job& job);

// Its reason, its place in the queue, and when it should start.
std::string WaitInWords(const v1::Job& job);

// ", about 3h10m left"; empty if that is unknown.
std::string TimeLeft(const v1::Job& job);

// "idle", or "running job 12, and drained".
std::string WorkerState(const v1::Worker& worker);

// To the minute.
std::string LocalTime(const google::protobuf::Timestamp& stamp);

// "build 12/40 on alpha".
std::string Activity(const v1::Attempt& attempt);

// On one line.
std::string Caveats(const v1::Wheel& wheel);

// "12.5 MB".
std::string Megabytes(int64_t bytes);

// One line for each check, as it last went.
std::string ReportLines(const v1::Report& report);

// "34 of 36 actions came from the cache"; empty if Bazel did not finish.
std::string CacheSummary(const v1::Progress& progress);

// "45s", "3m07s", "5h02m".
std::string ShortDuration(int64_t seconds);

}  // namespace wheelfarm
