#include "coordinator/submit/request_resolver.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/resolver/resolve.h"
#include "common/spec/identity.h"
#include "common/spec/patch.h"
#include "common/spec/requirement.h"
#include "common/spec/tree_archive.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/submit/farm_plan.h"
#include "coordinator/submit/git_refs.h"

namespace wheelfarm {

absl::StatusOr<fs::path> TakeUpload(const Services& farm, const Caller& caller, const std::string& sha256) {
  ASSIGN_OR_RETURN(const bool may_use, MayUseFile(farm.database, caller, sha256));
  absl::StatusOr<fs::path> path = may_use ? farm.blobs.Touch(sha256) : absl::NotFoundError("");
  if (path.ok()) return path;
  return absl::NotFoundError(
      absl::StrCat("no file has the digest ", PrintableLine(sha256, 64), "; send it with Upload first"));
}

absl::StatusOr<v1::PlanResponse> RequestResolver::ResolveRequest(const v1::Request& request) {
  return ResolveOnFarm(
      farm_, request, [this](const fs::path& tree) { return StoreTree(tree); }, PlanDetail::kForJobTemplate);
}

absl::StatusOr<JobTemplate> RequestResolver::OrderFor(const v1::Request& request, const v1::PlanResponse& plan) {
  RETURN_IF_ERROR(CheckNotRefused(plan));
  v1::Spec spec = plan.spec();
  RETURN_IF_ERROR(farm_.config.source_policy.CheckMayBuild(caller_, spec));
  if (!request.tree_sha256().empty()) RETURN_IF_ERROR(TakeUpload(farm_, caller_, spec.source().tree_sha256()).status());
  for (const auto* patches : {&spec.patches(), &spec.toolchain_patches()}) {
    for (const std::string& sha256 : *patches) RETURN_IF_ERROR(CheckPatch(sha256));
  }
  if (!spec.source().git().ref().empty()) {
    v1::Source::Git& git = *spec.mutable_source()->mutable_git();
    ASSIGN_OR_RETURN(*git.mutable_commit(), Pinned(git.url(), git.ref()));
    git.clear_ref();
  }
  for (std::string& requirement : *spec.mutable_pip()) {
    if (std::optional<GitRequirement> git = GitRequirement::Parse(requirement)) {
      ASSIGN_OR_RETURN(git->ref, Pinned(git->url, git->ref.empty() ? "HEAD" : git->ref));
      requirement = git->ToString();
    }
  }
  absl::c_sort(*spec.mutable_pip());
  JobTemplate job_template = JobTemplate::For(std::move(spec), plan.needs(), farm_.catalog);
  job_template.SetRequest(request, farm_.catalog);
  return job_template;
}

// The command has checked it too, but other clients need not.
absl::Status RequestResolver::CheckPatch(const std::string& sha256) {
  if (!checked_patches_.insert(sha256).second) return absl::OkStatus();
  ASSIGN_OR_RETURN(const fs::path path, TakeUpload(farm_, caller_, sha256));
  absl::StatusOr<std::string> text = ReadFile(path);
  if (absl::IsInvalidArgument(text.status()))
    return absl::InvalidArgumentError("a patch is over the limit of 16 MiB; send a tree instead");
  RETURN_IF_ERROR(text.status());
  return CleanPatch(*std::move(text), "the patch " + sha256.substr(0, 12)).status();
}

absl::StatusOr<std::string> RequestResolver::StoreTree(const fs::path& directory) {
  if (const auto found = digest_by_tree_.find(directory); found != digest_by_tree_.end()) return found->second;
  ASSIGN_OR_RETURN(BlobStore::Writer writer, farm_.blobs.StartWriting(kMaxTreeBytes));
  RETURN_IF_ERROR(WithContext(PackTree(directory, {}, [&](absl::string_view piece) { return writer.Write(piece); }),
                              "the coordinator's catalog"));
  ASSIGN_OR_RETURN(const v1::Blob blob, writer.Commit());
  return digest_by_tree_[directory] = blob.sha256();
}

absl::StatusOr<std::string> RequestResolver::Pinned(const std::string& url, const std::string& ref) {
  if (IsCommitId(ref)) return ref;
  std::string& commit = commit_by_ref_[{url, ref}];
  if (commit.empty()) {
    RETURN_IF_ERROR(caller_.check_connected());
    ASSIGN_OR_RETURN(commit, CommitOfRef(url, ref));
  }
  return commit;
}

}  // namespace wheelfarm
