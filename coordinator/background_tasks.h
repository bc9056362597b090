// What the coordinator does unasked.
#pragma once

#include "coordinator/auth/join_command.h"
#include "coordinator/autoscale/slurm_pool.h"
#include "coordinator/services/services.h"

namespace wheelfarm {

// Returns when the farm stops. `slurm` may be null.
void RunBackgroundTasks(const Services& farm, const fs::path& state, const JoinCommand& join_command, SlurmPool* slurm);

}  // namespace wheelfarm
