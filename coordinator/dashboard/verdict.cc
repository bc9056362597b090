#include "coordinator/dashboard/verdict.h"

#include <absl/strings/str_cat.h>

#include "common/base/text.h"
#include "common/resolver/resolve.h"
#include "coordinator/dashboard/links.h"
#include "coordinator/dashboard/request_form.h"
#include "coordinator/dashboard/views.h"

namespace wheelfarm {
namespace {

Views Findings(const google::protobuf::RepeatedPtrField<v1::Finding>& findings) {
  Views views;
  for (const v1::Finding& finding : findings)
    views.push_back(
        {{"field", FieldLabel(finding.flag())}, {"text", InFormWords(finding.message())}, {"valid", finding.valid()}});
  return views;
}

std::string CommandFor(const v1::PlanResponse& plan, const v1::SubmitRequest& submission) {
  std::string command = "wheelfarm build " + plan.flags();
  for (const HttpField& field : FieldsOf(submission)) {
    if (field.value.empty()) continue;
    if (field.name == "force" || field.name == "preflight") absl::StrAppend(&command, " --", field.name);
    if (field.name == "priority") absl::StrAppend(&command, " --priority ", field.value);
  }
  return command;
}

}  // namespace

View VerdictView(const v1::PlanResponse& plan, const v1::SubmitRequest& submission) {
  View view = {{"verdict", plan.verdict()},
               {"conflicts", Findings(plan.conflicts())},
               {"warnings", Findings(plan.warnings())},
               {"can_work", plan.verdict() != kRefuse},
               {"command", plan.verdict() == kRefuse ? "" : CommandFor(plan, submission)}};
  if (plan.has_nearest()) {
    v1::SubmitRequest nearest = submission;
    *nearest.mutable_request() = plan.nearest();
    view.insert({{"nearest", FormatRequest(plan.nearest())}, {"nearest_query", QueryOf(FieldsOf(nearest))}});
  }
  return view;
}

}  // namespace wheelfarm
