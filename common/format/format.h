// Formats the API's messages for people. The command line and the dashboard share this wording.
#pragma once

#include <absl/strings/string_view.h>

#include <string>
#include <vector>

#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// Says why the job waits, what it is doing, or how it ended.
std::string FormatJobStatus(const v1::Job& job);

// Returns text such as "passed: DETAIL".
std::string FormatCheckResult(const v1::Check& check);

// Returns text such as "2 x RTX 4090 (8.9), driver 550.54", or "none".
std::string FormatGpus(const v1::Machine& machine);

// Returns text such as "15.6 GB".
std::string FormatGigabytes(int64_t megabytes);

// Returns text such as "minitf 2.8.0+cpu.h1a2b3c4d, Python 3.11".
std::string FormatJobTitle(const v1::Job& job);

// Lists the users who still want the job, as in "alice and bob (high priority)".
std::string FormatAskers(const v1::Job& job);

// Gives a waiting job's reason, its place in the queue, and its expected start.
std::string FormatWait(const v1::Job& job);

// Returns text such as ", about 3h10m left", or an empty string if there is no estimate.
std::string FormatTimeLeft(const v1::Job& job);

// Returns text such as "build 12/40 on alpha".
std::string FormatActivity(const v1::Attempt& attempt);

// Joins the wheel's caveats on one line.
std::string FormatCaveats(const v1::Wheel& wheel);

// Returns text such as "12.5 MB", or "40 kB" below one megabyte.
std::string FormatMegabytes(int64_t bytes);

// Returns text such as "34 of 36 actions came from the cache", or an empty string if Bazel did not finish.
std::string FormatCacheHits(const v1::Progress& progress);

// Returns text such as "45s", "3m07s" or "5h02m".
std::string FormatShortDuration(int64_t seconds);

// Returns text such as "7.5, 8.6+PTX". A build has machine code for each capability, and PTX too where it says so.
std::string FormatCapabilities(const v1::Spec& spec);

// Returns text such as "1 worker" or "2 workers".
std::string FormatCount(int64_t count, absl::string_view noun);

using TableRow = std::vector<std::string>;

// Lines the columns up with spaces, and makes each cell printable.
std::string FormatTable(const std::vector<TableRow>& rows);

}  // namespace wheelfarm
