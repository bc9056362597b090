#include "common/format/format.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <map>
#include <vector>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/catalog/capability.h"
#include "common/checks/report.h"
#include "common/spec/job_kind.h"

namespace wheelfarm {
namespace {

std::string TimeUntil(const google::protobuf::Timestamp& stamp) {
  return FormatShortDuration(absl::ToInt64Seconds(FromTimestamp(stamp) - absl::Now()));
}

}  // namespace

std::string FormatGigabytes(int64_t megabytes) {
  return absl::StrFormat("%.1f GB", static_cast<double>(megabytes) / 1024);
}

std::string FormatJobStatus(const v1::Job& job) {
  if (job.state() == v1::Job::WAITING) return FormatWait(job);
  if (job.worker_absent()) {
    return absl::StrCat("its worker ", job.attempts().rbegin()->worker_name(),
                        " is absent; the job goes on if that comes back, or moves to another that can take it");
  }
  if (job.state() == v1::Job::CANCELLED && !job.cancelled_by().empty()) return "cancelled by " + job.cancelled_by();
  if (job.state() == v1::Job::RUNNING && !job.attempts().empty())
    return FormatActivity(*job.attempts().rbegin()) + FormatTimeLeft(job);
  if (KindOf(job) == JobKind::kPreflight && job.state() == v1::Job::SUCCEEDED) return "the preflight passed";
  if (!job.has_wheel()) return job.failure();
  return absl::StrCat("wheel ", job.wheel().id(),
                      job.wheel().caveats().empty() ? "" : " (" + FormatCaveats(job.wheel()) + ")");
}

std::string FormatCheckResult(const v1::Check& check) {
  const bool awaits_gpu = check.name() == kGpuCheck && check.result() == v1::Check::NOT_RUN;
  return absl::StrCat(awaits_gpu ? kNotRunOnGpu : FormatEnumName(v1::Check::Result_Name(check.result())), ": ",
                      check.detail());
}

std::string FormatGpus(const v1::Machine& machine) {
  std::map<std::string, int> counts;
  for (const v1::Gpu& gpu : machine.gpus())
    ++counts[absl::StrCat(gpu.name(), gpu.capability().empty() ? "" : " (" + gpu.capability() + ")")];
  if (counts.empty()) return "none";
  const auto entry = [](std::string* out, const auto& kind) { absl::StrAppend(out, kind.second, " x ", kind.first); };
  return absl::StrCat(absl::StrJoin(counts, ", ", entry), machine.gpu_driver().empty() ? "" : ", driver ",
                      machine.gpu_driver());
}

std::string FormatJobTitle(const v1::Job& job) {
  return PrintableLine(
      absl::StrCat(job.spec().package(), " ", job.spec().version(), "+", job.variant(), ", Python ",
                   job.spec().python(), KindOf(job) == JobKind::kPreflight ? " (preflight)" : "",
                   KindOf(job) == JobKind::kGpuCheck ? " (GPU check of wheel " + job.gpu_check_of() + ")" : ""));
}

std::string FormatAskers(const v1::Job& job) {
  const bool all_withdrew = absl::c_all_of(job.askers(), std::mem_fn(&v1::Asker::withdrawn));
  std::vector<std::string> names;
  for (const v1::Asker& asker : job.askers()) {
    if (asker.withdrawn() && !all_withdrew) continue;
    names.push_back(asker.user() +
                    (asker.priority() == v1::Asker::NORMAL
                         ? ""
                         : " (" + FormatEnumName(v1::Asker::Priority_Name(asker.priority())) + " priority)"));
  }
  return names.empty() ? "the farm" : JoinWithAnd(names);
}

std::string FormatWait(const v1::Job& job) {
  return PrintableLine(absl::StrCat(
      job.waiting_reason(),
      job.blocked() || job.queue_position() == 0 ? ""
                                                 : absl::StrCat("; number ", job.queue_position(), " in the queue"),
      job.has_expected_start_time() ? ", to start in about " + TimeUntil(job.expected_start_time()) : ""));
}

std::string FormatTimeLeft(const v1::Job& job) {
  return job.has_expected_end_time() ? ", about " + TimeUntil(job.expected_end_time()) + " left" : "";
}

std::string FormatActivity(const v1::Attempt& attempt) {
  const v1::Progress& progress = attempt.progress();
  const bool counting = progress.step() == "build" && progress.actions_total() > 0;
  const int on_helpers = counting ? progress.actions_on_helpers() : 0;
  return absl::StrCat(
      progress.step().empty() ? "starting" : progress.step(),
      counting ? absl::StrCat(" ", progress.actions_done(), "/", progress.actions_total()) : "", " on ",
      attempt.worker_name(),
      on_helpers > 0 ? absl::StrCat(", with ", FormatCount(on_helpers, "action"), " running on helpers") : "");
}

std::string FormatCapabilities(const v1::Spec& spec) {
  return absl::StrJoin(spec.caps(), ", ", [](std::string* out, const std::string& name) {
    const Capability capability = Capability::Parse(name).value_or(Capability());
    absl::StrAppend(out, capability.Dotted(), capability.ptx ? "+PTX" : "");
  });
}

std::string FormatCount(int64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string FormatCaveats(const v1::Wheel& wheel) { return PrintableLine(absl::StrJoin(wheel.caveats(), "; ")); }

std::string FormatMegabytes(int64_t bytes) {
  if (bytes < 1 << 20) return absl::StrCat((bytes + 1023) >> 10, " kB");
  return absl::StrFormat("%.1f MB", static_cast<double>(bytes) / (1 << 20));
}

std::string FormatCacheHits(const v1::Progress& progress) {
  const int64_t cacheable = progress.actions_cached() + progress.actions_run();
  return cacheable == 0 ? ""
                        : absl::StrCat(progress.actions_cached(), " of ", cacheable, " actions came from the cache");
}

std::string FormatShortDuration(int64_t seconds) {
  if (seconds < 60) return absl::StrFormat("%ds", std::max<int64_t>(0, seconds));
  if (seconds < 3600) return absl::StrFormat("%dm%02ds", seconds / 60, seconds % 60);
  return absl::StrFormat("%dh%02dm", seconds / 3600, seconds / 60 % 60);
}

std::string FormatTable(const std::vector<TableRow>& rows) {
  constexpr std::size_t kMaxCellBytes = 100'000;
  std::map<std::size_t, std::size_t> widths;
  for (const TableRow& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const TableRow& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      absl::StrAppendFormat(&line, "%-*s  ", column + 1 == row.size() ? 0 : widths[column],
                            PrintableLine(row[column], kMaxCellBytes));
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

}  // namespace wheelfarm
