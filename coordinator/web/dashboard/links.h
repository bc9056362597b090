// The queries of the links that pages make.
#pragma once

#include "common/http/messages.h"

namespace wheelfarm {

HttpFields Without(HttpFields fields, std::initializer_list<absl::string_view> names);

// "?a=b&c=d" of those that have a value; empty if none has.
std::string QueryOf(const HttpFields& fields);
// The same with that page_token; empty for an empty one.
std::string NextPageQuery(const HttpFields& fields, const std::string& token);

}  // namespace wheelfarm
