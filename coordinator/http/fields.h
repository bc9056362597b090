// From a query or a form to the API's messages. Errors are INVALID_ARGUMENT.
#pragma once

#include <google/protobuf/message.h>

#include "common/base/status.h"
#include "coordinator/http/call.h"

namespace wheelfarm {

// A field goes by its name in the message, or in the Request that the message holds. Each line of a value is one item
// of a list, and `machine` is a profile, to which each `machine_note` after it adds a note. Empty values are passed
// over.
absl::Status Fill(const HttpFields& fields, const Catalog& catalog, google::protobuf::Message& message);

template <typename Message>
absl::StatusOr<Message> MessageFrom(const HttpFields& fields, const Catalog& catalog) {
  Message message;
  RETURN_IF_ERROR(Fill(fields, catalog, message));
  return message;
}

absl::StatusOr<int64_t> NumberIn(const HttpFields& fields, absl::string_view name, int64_t fallback);

// Of a job or a batch. NOT_FOUND if the subject is no number.
absl::StatusOr<int64_t> IdIn(const WebCall& call);

}  // namespace wheelfarm
