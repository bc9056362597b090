#pragma once

#include <cstdint>
#include <string>

#include "tests/simulation/world.h"

namespace wheelfarm::simulation {

struct Outcome {
  Tally tally;
  // A digest of all that happened to the jobs, and when.
  std::string history;
};

// Ten minutes of users, workers and every kind of fault, and then calm until every job has ended. It throws if an
// invariant is broken. `directory` is made and removed.
Outcome RunSeed(uint64_t seed, const fs::path& directory);

}  // namespace wheelfarm::simulation
