#pragma once

#include "coordinator/http/templates.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

// What findings.html shows of a submission's plan; and, unless that is refused, `can_work` and the `command`.
View VerdictView(const v1::PlanResponse& plan, const v1::SubmitRequest& submission);

}  // namespace wheelfarm
