#pragma once

#include <cstdint>

#include "tests/simulation/world.h"

namespace wheelfarm::simulation {

// Runs builds' actions through the real pool and queue, on helpers that die, lose messages, fail and get jobs. It
// throws if an invariant is broken. `directory` is made and removed.
Tally RunHelpingSeed(uint64_t seed, const fs::path& directory);

}  // namespace wheelfarm::simulation
