#include "common/diagnosis/transient_error.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "common/diagnosis/diagnoser.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(TransientErrorTest, IsRecognisedInEachProgramsOutput) {
  for (const char* line : {
           "reading manifest 8 in docker.io/library/almalinux: toomanyrequests: You have reached your pull rate limit",
           "reading blob sha256:0a: fetching blob: received unexpected HTTP status: 503 Service Unavailable",
           "pinging container registry r.test: invalid status code from registry 504 (Gateway Timeout)",
           "pinging container registry r.test: Get \"http://r.test/v2/\": EOF",
           "read tcp 127.0.0.1:4->127.0.0.1:3128: read: connection reset by peer",
           "E: Failed to fetch http://apt.test/a.deb  429  Too Many Requests [IP: 127.0.0.1 3128]",
           "E: Failed to fetch http://apt.test/a.deb  Connection failed [IP: 127.0.0.1 3128]",
           "  - Status code: 502 for http://rpm.test/repodata/repomd.xml (IP: 127.0.0.1)",
           "http://rpm.test/repomd.xml: [Errno 14] HTTP Error 500 - Internal Server Error",
           "  - Curl error (28): Timeout was reached for http://rpm.test/repomd.xml",
           "Transfer finalized, status: 503 [http://conda.test/noarch/a.conda] 0 bytes",
           "fatal: unable to access 'http://git.test/a.git/': The requested URL returned error: 503",
           "fatal: early EOF",
       }) {
    EXPECT_THAT(FindTransientErrorLine(absl::StrCat("before\n", line, "\nafter\n")),
                HasSubstr(std::string(absl::StripAsciiWhitespace(line))));
  }
  for (const char* line : {
           "reading manifest 9 in docker.io/library/almalinux: manifest unknown",
           "E: Failed to fetch http://apt.test/a.deb  404  Not Found",
           "Get:7 http://apt.test bionic/main amd64 libisl19 amd64 0.19-1 [503 kB]",
           "Copying blob sha256:429503",
           "nothing provides requested clang-99",
           "fatal: unable to access 'http://git.test/a.git/': The requested URL returned error: 403",
           "sh: line 1: unexpected EOF while looking for matching quote",
       }) {
    EXPECT_EQ(FindTransientErrorLine(line), "");
  }
}

TEST(TransientErrorTest, RetriesBackOffUntilSuccessOrAPermanentError) {
  const absl::Status passing = MarkTransient(absl::FailedPreconditionError("503"));
  std::vector<int64_t> pauses;
  const auto outcome = [&](const std::vector<absl::Status>& results) {
    pauses.clear();
    const auto pause = [&](const absl::Status& /*fault*/, absl::Duration length) {
      pauses.push_back(absl::ToInt64Seconds(length));
      return true;
    };
    return RetryTransient(
        4, [&] { return results.at(pauses.size()); }, pause);
  };
  EXPECT_TRUE(outcome({passing, passing, absl::OkStatus()}).ok());
  EXPECT_EQ(outcome({passing, absl::FailedPreconditionError("404")}).message(), "404");
  EXPECT_EQ(outcome({passing, passing, passing, passing}),
            absl::FailedPreconditionError("503 (a passing fault, tried 4 times)"));
  EXPECT_THAT(pauses, ElementsAre(1, 4, 16));
}

TEST(TransientErrorTest, OneThatOutlastsTheRetriesIsDiagnosedAsRetryOnTheSameWorker) {
  const DiagnosisRules rules = Must(DiagnosisRules::Load());
  for (const auto& [fault, advice] : {std::pair{"toomanyrequests: You have reached your pull rate limit", "some hours"},
                                      {"The requested URL returned error: 429", "some hours"},
                                      {"received unexpected HTTP status: 503 Service Unavailable", "server is back"}}) {
    Diagnoser diagnoser(rules);
    diagnoser.Read(absl::StrCat("wheelfarm: cannot prepare the root: ", fault, kTransientErrorNote, "5 times)\n"));
    const Diagnosis diagnosis = diagnoser.Finish();
    EXPECT_EQ(diagnosis.retry, "same") << fault;
    EXPECT_THAT(diagnosis.fix, HasSubstr(advice));
  }
}

}  // namespace
}  // namespace wheelfarm
