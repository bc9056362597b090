// Turns a plan into text that a test can search.
#pragma once

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <string>

#include "common/base/text.h"
#include "common/resolver/resolve.h"

namespace wheelfarm {

// Returns the conflicts of a refused plan, or else its warnings, in lower case.
inline std::string ReasonsOf(const v1::PlanResponse& plan) { return LowerAndTrim(MakeBatchCell("", plan).reasons()); }

// Returns the command of each step, on a line of its own.
inline std::string CommandsOf(const v1::PlanResponse& plan) {
  std::string text;
  for (const v1::PlannedStep& step : plan.steps()) absl::StrAppend(&text, absl::StrJoin(step.argv(), " "), " \n");
  return text;
}

}  // namespace wheelfarm
