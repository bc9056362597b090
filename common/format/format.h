// The farm's messages in the words that the command and the dashboard share.
#pragma once

#include <string>

#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// Why it waits, what it is doing, or what came of it.
std::string JobNote(const v1::Job& job);

// "passed: HOW".
std::string CheckVerdict(const v1::Check& check);

// "2 x RTX 4090 (8.9), driver 550.54", or "none".
std::string GpuSummary(const v1::Machine& machine);

// "15.6 GB".
std::string FormatGigabytes(int64_t megabytes);

// "minitf 2.8.0+cpu.h1a2b3c4d, Python 3.11".
std::string JobTitle(const v1::Job& job);

// "alice and bob (high priority)": those who still want it.
std::string FormatAskers(const v1::Job& job);

// Its reason, its place in the queue, and when it should start.
std::string FormatWait(const v1::Job& job);

// ", about 3h10m left"; empty if that is unknown.
std::string FormatTimeLeft(const v1::Job& job);

// "build 12/40 on alpha".
std::string FormatActivity(const v1::Attempt& attempt);

// On one line.
std::string FormatCaveats(const v1::Wheel& wheel);

// "12.5 MB", or "40 kB" below one.
std::string FormatMegabytes(int64_t bytes);

// "34 of 36 actions came from the cache"; empty if Bazel did not finish.
std::string CacheSummary(const v1::Progress& progress);

// "45s", "3m07s", "5h02m".
std::string FormatShortDuration(int64_t seconds);

// "7.5, 8.6+PTX". A build has machine code for each, and PTX too for those that say so.
std::string FormatCapabilities(const v1::Spec& spec);

// "1 worker", "2 workers".
std::string FormatCount(int64_t count, absl::string_view noun);

}  // namespace wheelfarm
