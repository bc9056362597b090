#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <set>
#include <string>

#include "common/resolver/job_template.h"
#include "coordinator/auth/source_policy.h"
#include "coordinator/submit/farm_planner.h"
#include "wheelfarm/v1/plan.pb.h"

namespace wheelfarm {

// Returns the path of a file that the caller has uploaded, and protects it from garbage collection until a job names
// it. Returns NOT_FOUND for anyone else's file.
absl::StatusOr<fs::path> UseUpload(Database& database, const BlobStore& blobs, const Caller& caller,
                                   const std::string& sha256);

// Turns one call's requests into job templates. It packs each tree and looks up each git ref once, so that all the
// cells of a batch get the same source. It is not thread-safe.
class RequestResolver {
 public:
  RequestResolver(const FarmPlanner& planner, const SourcePolicy& source_policy, Database& database,
                  const BlobStore& blobs, const Caller& caller)
      : planner_(planner), source_policy_(source_policy), database_(database), blobs_(blobs), caller_(caller) {}

  // Completes the request as FarmPlanner::PlanAndComplete does. If it is for a source tree in the catalog, this also
  // stores the tree.
  absl::StatusOr<v1::PlanResponse> Plan(v1::Request& request);

  // Returns FAILED_PRECONDITION if the plan is refused or a ref cannot be pinned, and NOT_FOUND if a file was not
  // uploaded. Returns PERMISSION_DENIED, before any server is asked, if the caller may not build the request.
  absl::StatusOr<JobTemplate> MakeJobTemplate(const v1::Request& request, const v1::PlanResponse& plan);

 private:
  absl::Status CheckPatch(const std::string& sha256);
  absl::StatusOr<std::string> StoreTree(const fs::path& directory);
  absl::StatusOr<std::string> PinRef(const std::string& url, const std::string& ref);

  const FarmPlanner& planner_;
  const SourcePolicy& source_policy_;
  Database& database_;
  const BlobStore& blobs_;
  const Caller& caller_;
  std::set<std::string> checked_patches_;
  std::map<fs::path, std::string> digest_by_tree_;
  std::map<std::pair<std::string, std::string>, std::string> commit_by_ref_;
};

}  // namespace wheelfarm
