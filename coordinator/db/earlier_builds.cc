#include "coordinator/db/earlier_builds.h"

#include "common/base/status.h"

namespace wheelfarm {

absl::StatusOr<std::vector<EarlierBuild>> ReadEarlierBuilds(Database& database, const v1::Job& job) {
  const v1::Attempt& attempt = *job.attempts().rbegin();
  std::vector<EarlierBuild> builds;
  const auto read = [&](SqlRow& row) {
    EarlierBuild& build = builds.emplace_back();
    build.job_id = row.Integer();
    build.spec_id = row.Text();
    row.Message(&build.spec);
    build.toolchain_fingerprint = row.Text();
  };
  // Only an attempt that runs Bazel has a fingerprint.
  const std::string select =
      "SELECT job_id, spec_id, spec, toolchain_fingerprint "
      "FROM attempts JOIN jobs ON jobs.id = job_id JOIN specs ON specs.id = spec_id "
      "WHERE attempts.state = 'SUCCEEDED' AND NOT preflight AND attempts.end_us <= ? AND ";
  const SqlValue start = SqlTime(attempt.start_time());
  RETURN_IF_ERROR(database.Query(select + "toolchain_fingerprint = ? ORDER BY attempts.end_us DESC LIMIT 100",
                                 {start, attempt.toolchain_fingerprint()}, read));
  RETURN_IF_ERROR(database.Query(select + "toolchain_fingerprint != '' AND spec_id = ? ORDER BY jobs.id DESC LIMIT 10",
                                 {start, job.spec_id()}, read));
  return builds;
}

}  // namespace wheelfarm
