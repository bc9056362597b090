// The commands under `wheelfarm admin`.
#include <absl/strings/str_cat.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/render.h"
#include "common/base/status.h"

namespace wheelfarm {

absl::Status RunPurge(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const int64_t id, JobId(options));
  ASSIGN_OR_RETURN(const v1::PurgeJobResponse purged, farm.client().PurgeJob(id));
  if (purged.cache_is_external())
    std::cerr << "the farm uses an external cache, which keeps what the job wrote there\n";
  std::cout << (options.json ? Json(purged)
                             : absl::StrCat("removed what job ", id, " wrote: ", purged.cached_results(),
                                            " of the cache's results and ", purged.layers(), " of the layers\n"));
  return absl::OkStatus();
}

absl::Status RunToken(const Options& options, const FarmAccess& farm) {
  if (farm.private_farm() != nullptr) {
    return absl::UnavailableError(
        "a private farm's cache ends with each command; set WHEELFARM_COORDINATOR to a lab's farm");
  }
  ASSIGN_OR_RETURN(const v1::CreateCacheTokenResponse made, farm.client().CreateCacheToken(options.subject));
  if (!options.json) std::cerr << "These lines go in that person's ~/.bazelrc. The token cannot be shown again.\n";
  std::cout << (options.json ? Json(made)
                             : absl::StrCat("build --remote_cache=", made.url(),
                                            "\nbuild --remote_header=\"Authorization=Bearer ", made.token(),
                                            "\"\nbuild --remote_download_outputs=all\n"));
  return absl::OkStatus();
}

}  // namespace wheelfarm
