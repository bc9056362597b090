#include "coordinator/submit/git_refs.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <re2/re2.h>

#include <map>
#include <set>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/diagnosis/passing_fault.h"
#include "common/spec/identity.h"

namespace wheelfarm {
namespace {

// The asker is waiting.
constexpr int kMaxTries = 3;

absl::Status ListRefs(const std::string& url, const std::string& ref, std::string& listing) {
  // Workers fetch with no credentials, so the coordinator's own must not make a private repository seem reachable.
  const absl::StatusOr<Output> output =
      RunAndCapture({"env", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=true", "GIT_ALLOW_PROTOCOL=http:https", "git", "-C",
                     "/", "-c", "credential.helper=", "ls-remote", "--", url, ref, ref + "^{}"},
                    absl::Seconds(30));
  listing = output.ok() ? output->text : "";
  if (output.ok() && output->exit_status == 0) return absl::OkStatus();
  const bool passing = !FindTransientErrorLine(listing).empty();
  const absl::Status error = absl::FailedPreconditionError(
      absl::StrCat("the coordinator cannot ask ", url, " for ", Quoted(ref), " (",
                   PrintableLine(output.ok() ? LastLine(listing) : output.status().message(), 300), "); ",
                   passing ? "try again later" : "correct the URL", ", or give a whole commit id"));
  return passing ? MarkTransient(error) : error;
}

}  // namespace

absl::StatusOr<std::string> CommitOfRef(const std::string& url, const std::string& ref) {
  static const RE2 kShortCommit("[0-9a-fA-F]{6,39}");
  std::string listing;
  const auto sleep = [](const absl::Status& /*fault*/, absl::Duration pause) {
    absl::SleepFor(pause);
    return true;
  };
  RETURN_IF_ERROR(RetryTransient(
      kMaxTries, [&] { return ListRefs(url, ref, listing); }, sleep));
  std::map<std::string, std::string> commit_by_name;
  for (const absl::string_view line : absl::StrSplit(listing, '\n')) {
    const std::pair<std::string, std::string> columns = absl::StrSplit(line, '\t');
    if (IsCommitId(columns.first)) commit_by_name[columns.second] = columns.first;
  }
  std::set<std::string> commits;
  for (const char* prefix : {"", "refs/", "refs/heads/", "refs/tags/"}) {
    auto found = commit_by_name.find(prefix + ref + "^{}");  // The commit of an annotated tag.
    if (found == commit_by_name.end()) found = commit_by_name.find(prefix + ref);
    if (found != commit_by_name.end()) commits.insert(found->second);
  }
  if (commits.size() == 1) return *commits.begin();
  if (commits.size() > 1) {
    return absl::FailedPreconditionError(absl::StrCat(Quoted(ref), " is both a branch and a tag of ", url,
                                                      "; write refs/heads/", ref, " or refs/tags/", ref));
  }
  return absl::FailedPreconditionError(absl::StrCat(url, " has no branch or tag ", Quoted(ref), "; ",
                                                    RE2::FullMatch(ref, kShortCommit)
                                                        ? "a server finds a commit only by all 40 digits"
                                                        : "'git ls-remote' lists those that it has"));
}

}  // namespace wheelfarm
