// Turns a query or a form into the API's messages. Errors are INVALID_ARGUMENT.
#pragma once

#include <google/protobuf/message.h>

#include "common/base/status.h"
#include "common/catalog/catalog.h"
#include "coordinator/http/router.h"

namespace wheelfarm {

// A field is named as in the message, or in the Request inside the message. Each line of a value is one item of a list.
// `machine` is a profile, and each `machine_note` after it adds a note to it. Empty values are ignored.
absl::Status FillFromFields(const HttpFields& fields, const Catalog& catalog, google::protobuf::Message& message);

template <typename Message>
absl::StatusOr<Message> MessageFrom(const HttpFields& fields, const Catalog& catalog) {
  Message message;
  RETURN_IF_ERROR(FillFromFields(fields, catalog, message));
  return message;
}

absl::StatusOr<int64_t> IntegerField(const HttpFields& fields, absl::string_view name, int64_t fallback);

// Returns the id of a job or a batch in the call's path, or NOT_FOUND if that is no number.
absl::StatusOr<int64_t> IdFromPath(const WebCall& call);

}  // namespace wheelfarm
