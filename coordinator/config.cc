#include "coordinator/config.h"

#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/settings.h"
#include "common/base/status.h"

namespace wheelfarm {

absl::StatusOr<CoordinatorConfig> CoordinatorConfig::Load(const fs::path& path) {
  CoordinatorConfig config;
  if (path.empty()) return config;
  ASSIGN_OR_RETURN(const Settings file, Settings::Load(path));
  config.public_url = std::string(absl::StripSuffix(file.Text("public_url"), "/"));
  if (!config.public_url.empty() && !RE2::FullMatch(config.public_url, R"(https?://[\w.:\[\]-]+(/[\w./~-]*)?)")) {
    file.Reject("public_url", "must look like \"http://HOST:PORT\"");
  }
  config.lease = absl::Seconds(file.Integer("lease_seconds", absl::ToInt64Seconds(config.lease), 2, 86400));
  config.catalogs = file.Paths("catalogs");
  RETURN_IF_ERROR(file.Finish());
  return config;
}

}  // namespace wheelfarm
