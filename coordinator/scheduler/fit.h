// Whether a worker's CPU, memory, disk and toolchains can build a job, and whether it has room now.
// GPUs count only for a GPU check.
#pragma once

#include <optional>
#include <vector>

#include "coordinator/scheduler/outfit.h"

namespace wheelfarm {

// Whether its machine will ever do.
bool IsLargeEnough(const v1::Job& job, const v1::Worker& worker);

// The obstacle names all that is in the way, such as "the CPU lacks avx512f".
Outfit FitOf(const v1::Job& job, const v1::Worker& worker, const Stock& stock);

// What the job would get of a worker on which `taken` is in use. Nothing if that is under half of what it would get of
// the idle worker: a build of hours is better off waiting.
std::optional<v1::Share> RoomFor(const v1::Job& job, const v1::Worker& worker, const std::vector<v1::Share>& taken);

}  // namespace wheelfarm
