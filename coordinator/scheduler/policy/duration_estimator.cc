#include "coordinator/scheduler/policy/duration_estimator.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/clock.h"
#include "common/catalog/version.h"
#include "common/spec/job_kind.h"
#include "common/spec/step_times.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kHistoryLength = 7;
// A rate that leaves more than this to do says only that the build has barely begun.
constexpr absl::Duration kMaxCredibleTimeLeft = absl::Hours(7 * 24);

bool HasHadHelp(const v1::Progress& progress) {
  return progress.actions_helped() > 0 || progress.actions_on_helpers() > 0;
}

// Returns how long the attempt's own worker would have needed for what its helpers did, or nothing if that is unknown.
std::optional<absl::Duration> TimeSavedByHelpers(const v1::Attempt& attempt) {
  if (HasHadHelp(attempt.progress()) && attempt.profile().helpers().empty()) return std::nullopt;
  absl::Duration busy;
  for (const v1::BuildProfile::Helper& helper : attempt.profile().helpers())
    busy += absl::Milliseconds(helper.busy_ms());
  return busy / std::max(1, attempt.progress().parallel_jobs());
}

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

void DurationEstimator::History::Add(absl::Duration duration) {
  latest.push_back(duration);
  if (latest.size() > kHistoryLength) latest.pop_front();
  std::deque<absl::Duration> sorted = latest;
  absl::c_sort(sorted);
  median = sorted[sorted.size() / 2];
}

void DurationEstimator::Record(const v1::Job& job, v1::Attempt::Kind kind, absl::Duration duration) {
  const v1::Attempt& attempt = *job.attempts().rbegin();
  const std::optional<absl::Duration> saved = TimeSavedByHelpers(attempt);
  const std::optional<StepSpan> build = SpanOfBuildStep(attempt.progress(), duration);
  for (const std::string& key : KeysOf(job, kind)) {
    if (saved) histories_[key].Add(duration + *saved);
    if (build) after_build_[key].Add(duration - build->end);
  }
}

absl::Duration DurationEstimator::MedianFor(const v1::Job& job, const Histories& histories) {
  const v1::Attempt::Kind kind = job.state() == v1::Job::RUNNING ? job.attempts().rbegin()->kind()
                                 : job.has_kept_wheel()          ? v1::Attempt::VERIFY
                                                                 : v1::Attempt::BUILD;
  for (const std::string& key : KeysOf(job, kind)) {
    if (const auto found = histories.find(key); found != histories.end()) return found->second.median;
  }
  return absl::InfiniteDuration();
}

absl::Duration DurationEstimator::Estimate(const v1::Job& job) const { return MedianFor(job, histories_); }

std::optional<absl::Time> DurationEstimator::ExpectedEndWithHelpers(const v1::Job& job, absl::Time now) const {
  const v1::Attempt& attempt = *job.attempts().rbegin();
  const v1::Progress& progress = attempt.progress();
  const absl::Time start = FromTimestamp(attempt.start_time());
  const std::optional<StepSpan> build = SpanOfBuildStep(progress, now - start);
  if (!build) return std::nullopt;
  const absl::Duration after_build = MedianFor(job, after_build_);
  if (progress.step() != kBuildStep) return std::max(now, start + build->end + after_build);
  const int64_t done = progress.actions_done();
  if (done <= 0 || progress.actions_total() < done) return std::nullopt;
  const absl::Duration left =
      build->length() * (static_cast<double>(progress.actions_total() - done) / static_cast<double>(done));
  if (left > kMaxCredibleTimeLeft) return std::nullopt;
  // Compiling is most of a build, so its end is worth giving even if no earlier build tells how long the rest takes.
  return now + left + (after_build == absl::InfiniteDuration() ? absl::ZeroDuration() : after_build);
}

absl::Time DurationEstimator::ExpectedEnd(const v1::Job& job, absl::Time now) const {
  const v1::Attempt& attempt = *job.attempts().rbegin();
  if (HasHadHelp(attempt.progress())) {
    if (const std::optional<absl::Time> end = ExpectedEndWithHelpers(job, now)) return *end;
  }
  const absl::Time start = FromTimestamp(attempt.start_time());
  if (const absl::Time estimated = start + Estimate(job); estimated >= now) return estimated;
  const v1::Progress& progress = attempt.progress();
  if (progress.actions_done() <= 0 || progress.actions_total() < progress.actions_done()) return absl::InfiniteFuture();
  return start +
         (now - start) * (static_cast<double>(progress.actions_total()) / static_cast<double>(progress.actions_done()));
}

}  // namespace wheelfarm
