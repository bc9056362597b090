#include "worker/attempt/sandbox_options.h"

namespace wheelfarm {

SandboxOptions SandboxOptionsFor(const v1::Assignment& assignment, const WorkerSetup& setup,
                                 const fs::path& directory) {
  const WorkerConfig& config = setup.config;
  const v1::Needs& needs = assignment.needs();
  return {.directory = directory,
          .base_layout = setup.layout,
          .limits = {&setup.control_groups, assignment.share().memory_mb(), config.process_limit},
          // A job's needs are an estimate, and the limit is only for a build that runs away.
          .disk_limit_mb = config.disk_limit_mb > 0 ? config.disk_limit_mb : 4 * needs.disk_mb(),
          .max_silence = config.silence,
          .downloads = config.downloads,
          .task_hosts = {needs.hosts().begin(), needs.hosts().end()},
          .pip_index_url = config.pip_index_url};
}

}  // namespace wheelfarm
