#include "coordinator/scheduler/policy/duration_estimator.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/clock.h"
#include "common/catalog/version.h"
#include "common/spec/job_kind.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kHistoryLength = 7;

}  // namespace

std::array<std::string, 3> DurationEstimator::KeysOf(const v1::Job& job, v1::Attempt::Kind kind) {
  const v1::Spec& spec = job.spec();
  const JobKind job_kind = KindOf(job);
  const char* work = job_kind == JobKind::kGpuCheck                                ? "gpu"
                     : job_kind == JobKind::kImport || kind == v1::Attempt::VERIFY ? "check"
                     : job_kind == JobKind::kPreflight                             ? "preflight"
                                                                                   : "build";
  std::string any_release = absl::StrCat(work, " ", spec.package(), spec.cuda().empty() ? "" : " cuda");
  std::string release = absl::StrCat(any_release, " ", VersionPrefix(spec.version(), 2));
  return {absl::StrCat(release, " ", spec.caps_size()), std::move(release), std::move(any_release)};
}

void DurationEstimator::Record(const v1::Job& job, v1::Attempt::Kind kind, absl::Duration duration) {
  for (const std::string& key : KeysOf(job, kind)) {
    History& history = histories_[key];
    history.latest.push_back(duration);
    if (history.latest.size() > kHistoryLength) history.latest.pop_front();
    std::deque<absl::Duration> sorted = history.latest;
    absl::c_sort(sorted);
    history.median = sorted[sorted.size() / 2];
  }
}

absl::Duration DurationEstimator::Estimate(const v1::Job& job) const {
  const v1::Attempt::Kind kind = job.state() == v1::Job::RUNNING ? job.attempts().rbegin()->kind()
                                 : job.has_kept_wheel()          ? v1::Attempt::VERIFY
                                                                 : v1::Attempt::BUILD;
  for (const std::string& key : KeysOf(job, kind)) {
    if (const auto found = histories_.find(key); found != histories_.end()) return found->second.median;
  }
  return absl::InfiniteDuration();
}

absl::Time DurationEstimator::ExpectedEnd(const v1::Job& job, absl::Time now) const {
  const v1::Attempt& attempt = *job.attempts().rbegin();
  const absl::Time start = FromTimestamp(attempt.start_time());
  if (const absl::Time estimated = start + Estimate(job); estimated >= now) return estimated;
  const v1::Progress& progress = attempt.progress();
  if (progress.actions_done() <= 0 || progress.actions_total() < progress.actions_done()) return absl::InfiniteFuture();
  return start +
         (now - start) * (static_cast<double>(progress.actions_total()) / static_cast<double>(progress.actions_done()));
}

}  // namespace wheelfarm
