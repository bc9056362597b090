#include "coordinator/submit/request_resolver.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <re2/re2.h>

#include <map>
#include <set>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/diagnosis/transient_error.h"
#include "common/resolver/resolve.h"
#include "common/spec/identity.h"
#include "common/spec/patch.h"
#include "common/spec/requirement.h"
#include "common/spec/tree_archive.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/submit/farm_planner.h"

namespace wheelfarm {
namespace {

// The user is waiting for the answer, so there are few tries.
constexpr int kMaxGitTries = 3;

absl::Status ListRefs(const std::string& url, const std::string& ref, std::string& listing) {
  // Workers fetch with no credentials, so the coordinator's own must not make a private repository seem reachable.
  const absl::StatusOr<ProcessOutput> output =
      RunAndCapture({"env", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=true", "GIT_ALLOW_PROTOCOL=http:https", "git", "-C",
                     "/", "-c", "credential.helper=", "ls-remote", "--", url, ref, ref + "^{}"},
                    absl::Seconds(30));
  listing = output.ok() ? output->text : "";
  if (output.ok() && output->exit_status == 0) return absl::OkStatus();
  const bool is_transient = !FindTransientErrorLine(listing).empty();
  const absl::Status error = absl::FailedPreconditionError(
      absl::StrCat("the coordinator cannot ask ", url, " for ", Quoted(ref), " (",
                   PrintableLine(output.ok() ? LastLine(listing) : output.status().message(), 300), "); ",
                   is_transient ? "try again later" : "correct the URL", ", or give a whole commit id"));
  return is_transient ? MarkTransient(error) : error;
}

// Asks a git server which commit a branch or tag is at now. Returns FAILED_PRECONDITION if it cannot say.
absl::StatusOr<std::string> CommitOfRef(const std::string& url, const std::string& ref) {
  static const RE2 kShortCommit("[0-9a-fA-F]{6,39}");
  std::string listing;
  const auto sleep = [](const absl::Status& /*fault*/, absl::Duration pause) {
    absl::SleepFor(pause);
    return true;
  };
  RETURN_IF_ERROR(RetryTransient(
      kMaxGitTries, [&] { return ListRefs(url, ref, listing); }, sleep));
  std::map<std::string, std::string> commit_by_name;
  for (const absl::string_view line : absl::StrSplit(listing, '\n')) {
    const std::pair<std::string, std::string> columns = absl::StrSplit(line, '\t');
    if (IsCommitId(columns.first)) commit_by_name[columns.second] = columns.first;
  }
  std::set<std::string> commits;
  for (const char* prefix : {"", "refs/", "refs/heads/", "refs/tags/"}) {
    auto found = commit_by_name.find(prefix + ref + "^{}");  // This is the commit of an annotated tag.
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

}  // namespace

absl::StatusOr<fs::path> UseUpload(Database& database, const BlobStore& blobs, const Caller& caller,
                                   const std::string& sha256) {
  ASSIGN_OR_RETURN(const bool may_use, MayUseFile(database, caller, sha256));
  absl::StatusOr<fs::path> path = may_use ? blobs.Touch(sha256) : absl::NotFoundError("");
  if (path.ok()) return path;
  return absl::NotFoundError(
      absl::StrCat("no file has the digest ", PrintableLine(sha256, 64), "; send it with Upload first"));
}

absl::StatusOr<v1::PlanResponse> RequestResolver::Plan(v1::Request& request) {
  return planner_.PlanAndComplete(
      request, [this](const fs::path& tree) { return StoreTree(tree); }, PlanDetail::kForJobTemplate);
}

absl::StatusOr<JobTemplate> RequestResolver::MakeJobTemplate(const v1::Request& request, const v1::PlanResponse& plan) {
  RETURN_IF_ERROR(CheckNotRefused(plan));
  v1::Spec spec = plan.spec();
  RETURN_IF_ERROR(source_policy_.CheckMayBuild(caller_, spec));
  if (!request.tree_sha256().empty())
    RETURN_IF_ERROR(UseUpload(database_, blobs_, caller_, spec.source().tree_sha256()).status());
  for (const auto* patches : {&spec.patches(), &spec.toolchain_patches()}) {
    for (const std::string& sha256 : *patches) RETURN_IF_ERROR(CheckPatch(sha256));
  }
  if (!spec.source().git().ref().empty()) {
    v1::Source::Git& git = *spec.mutable_source()->mutable_git();
    ASSIGN_OR_RETURN(*git.mutable_commit(), PinRef(git.url(), git.ref()));
    git.clear_ref();
  }
  for (std::string& requirement : *spec.mutable_pip()) {
    if (std::optional<GitRequirement> git = GitRequirement::Parse(requirement)) {
      ASSIGN_OR_RETURN(git->ref, PinRef(git->url, git->ref.empty() ? "HEAD" : git->ref));
      requirement = git->ToString();
    }
  }
  absl::c_sort(*spec.mutable_pip());
  JobTemplate job_template = JobTemplate::For(std::move(spec), plan.needs(), planner_.catalog());
  job_template.SetRequest(request, planner_.catalog());
  return job_template;
}

// The command has checked it too, but other clients need not.
absl::Status RequestResolver::CheckPatch(const std::string& sha256) {
  if (!checked_patches_.insert(sha256).second) return absl::OkStatus();
  ASSIGN_OR_RETURN(const fs::path path, UseUpload(database_, blobs_, caller_, sha256));
  absl::StatusOr<std::string> text = ReadFile(path);
  if (absl::IsInvalidArgument(text.status()))
    return absl::InvalidArgumentError("a patch is over the limit of 16 MiB; send a tree instead");
  RETURN_IF_ERROR(text.status());
  return CleanPatch(*std::move(text), "the patch " + sha256.substr(0, 12)).status();
}

absl::StatusOr<std::string> RequestResolver::StoreTree(const fs::path& directory) {
  if (const auto found = digest_by_tree_.find(directory); found != digest_by_tree_.end()) return found->second;
  ASSIGN_OR_RETURN(BlobStore::Writer writer, blobs_.StartWriting(kMaxTreeBytes));
  RETURN_IF_ERROR(WithContext(PackTree(directory, {}, [&](absl::string_view piece) { return writer.Write(piece); }),
                              "the coordinator's catalog"));
  ASSIGN_OR_RETURN(const v1::Blob blob, writer.Commit());
  return digest_by_tree_[directory] = blob.sha256();
}

absl::StatusOr<std::string> RequestResolver::PinRef(const std::string& url, const std::string& ref) {
  if (IsCommitId(ref)) return ref;
  std::string& commit = commit_by_ref_[{url, ref}];
  if (commit.empty()) {
    RETURN_IF_ERROR(caller_.check_connected());
    ASSIGN_OR_RETURN(commit, CommitOfRef(url, ref));
  }
  return commit;
}

}  // namespace wheelfarm
