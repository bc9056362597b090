// The queries of the links that pages make.
#pragma once

#include "common/http/messages.h"
#include "coordinator/http/templates.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

HttpFields Without(HttpFields fields, std::initializer_list<absl::string_view> names);

// "?a=b&c=d" of those that have a value; empty if none has.
std::string QueryOf(const HttpFields& fields);
// Without those that say which page of a list it is.
HttpFields WithoutPaging(const HttpFields& fields);

// Sets what paging.html shows. The field `newer` has the tokens of the pages before this one.
void AddPaging(const HttpFields& fields, const std::string& next_token, View& view);

// The page of the job that answered a submission, which then says how it did.
std::string JobLink(const v1::SubmitResponse& response);

}  // namespace wheelfarm
