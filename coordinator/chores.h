// What the coordinator does unasked.
#pragma once

#include "coordinator/access/joining.h"
#include "coordinator/farm.h"
#include "coordinator/slurm/pool.h"

namespace wheelfarm {

// Returns when the farm stops. `slurm` may be null.
void DoChores(const Farm& farm, const fs::path& state, const Joining& joining, SlurmPool* slurm);

}  // namespace wheelfarm
