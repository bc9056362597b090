// Between a whole request and the fields of the dashboard's form and links.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>

#include "common/catalog/catalog.h"
#include "common/http/messages.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

struct RequestForm {
  // A link carries a patch as "DIGEST NAME", in `carried_patch` or `carried_toolchain_patch`. A chosen file of the same
  // name takes its place.
  static absl::StatusOr<RequestForm> Read(const HttpFields& fields, const Catalog& catalog);

  v1::SubmitRequest submission;
  // The chosen files, by digest.
  std::map<std::string, std::string> patches;
};

// Those that a link can hold as they are: all but the files, the form's secret, and a machine's text if that is long.
HttpFields TypedFields(const HttpFields& fields);

// Fields that RequestForm::Read makes the same request of. A machine becomes its short profile.
HttpFields FieldsOf(const v1::Request& request);
HttpFields FieldsOf(const v1::SubmitRequest& submission);

// What the form calls the field of a flag such as "caps".
std::string FieldLabel(const std::string& flag);

// A message of the command's, with the form's fields in place of its flags.
std::string InFormWords(std::string message);

// "TensorFlow 2.15, CUDA 12.2".
std::string FormatRequest(const v1::Request& request);

}  // namespace wheelfarm
