// Converts between a request and the fields of the dashboard's form and links, and shows the request's verdict.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>

#include "common/catalog/catalog.h"
#include "common/http/messages.h"
#include "coordinator/dashboard/templates.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

struct RequestForm {
  // A link carries a patch as "DIGEST NAME", in `carried_patch` or `carried_toolchain_patch`. A chosen file of the same
  // name replaces it.
  static absl::StatusOr<RequestForm> Read(const HttpFields& fields, const Catalog& catalog);

  v1::SubmitRequest submission;
  // The contents of the chosen files, by digest.
  std::map<std::string, std::string> patches;
};

// Returns the fields that a link can carry as they are: all but the files, the form's secret, and a machine's text if
// that is long.
HttpFields TypedFields(const HttpFields& fields);

// These return fields from which RequestForm::Read makes the same request. A machine becomes its short profile.
HttpFields FieldsOf(const v1::Request& request);
HttpFields FieldsOf(const v1::SubmitRequest& submission);

// Returns the form's label for a flag such as "caps".
std::string FieldLabel(const std::string& flag);

// Replaces the command's flags in a message with the labels of the form's fields.
std::string WithFormLabels(std::string message);

// Formats a request like "TensorFlow 2.15, CUDA 12.2".
std::string FormatRequest(const v1::Request& request);

// Returns what findings.html shows of a submission's plan and, unless that is refused, `can_work` and the `command`.
View VerdictView(const v1::PlanResponse& plan, const v1::SubmitRequest& submission);

}  // namespace wheelfarm
