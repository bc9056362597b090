// Which of the workers that have room for a job is the best for it.
#pragma once

#include <cstdint>
#include <tuple>

#include "coordinator/scheduler/fit_table.h"

namespace wheelfarm {

struct Candidate {
  const v1::Worker* worker;
  const Fit* fit;
  v1::Share share;
};

// Greater is better.
using Merit = std::tuple<bool, int, int64_t, bool, unsigned, int, int, unsigned, int>;
Merit MeritOf(const v1::Job& job, const Candidate& candidate, const Stock& stock);

}  // namespace wheelfarm
