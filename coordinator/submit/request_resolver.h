#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <set>
#include <string>

#include "common/resolver/job_template.h"
#include "coordinator/services/services.h"
#include "wheelfarm/v1/plan.pb.h"

namespace wheelfarm {

// The path of a file that the caller has sent, which is kept for a job to name. NOT_FOUND for anyone else's.
absl::StatusOr<fs::path> TakeUpload(const Services& farm, const Caller& caller, const std::string& sha256);

// Turns one call's requests into orders. It packs each tree and looks up each ref once, so that all the cells of a
// batch get the same source. Not thread-safe.
class RequestResolver {
 public:
  RequestResolver(const Services& farm, const Caller& caller) : farm_(farm), caller_(caller) {}

  // Stores the catalog's tree, if the request is for one.
  absl::StatusOr<v1::PlanResponse> ResolveRequest(const v1::Request& request);

  // FAILED_PRECONDITION if the plan is refused or a ref cannot be pinned; NOT_FOUND if a file was not uploaded;
  // PERMISSION_DENIED, before any server is asked, if the caller may not build it.
  absl::StatusOr<JobTemplate> OrderFor(const v1::Request& request, const v1::PlanResponse& plan);

 private:
  absl::Status CheckPatch(const std::string& sha256);
  absl::StatusOr<std::string> StoreTree(const fs::path& directory);
  absl::StatusOr<std::string> Pinned(const std::string& url, const std::string& ref);

  const Services& farm_;
  const Caller& caller_;
  std::set<std::string> checked_patches_;
  std::map<fs::path, std::string> digest_by_tree_;
  std::map<std::pair<std::string, std::string>, std::string> commit_by_ref_;
};

}  // namespace wheelfarm
