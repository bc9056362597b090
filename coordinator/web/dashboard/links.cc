#include "coordinator/web/dashboard/links.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/text.h"

namespace wheelfarm {

HttpFields Without(HttpFields fields, std::initializer_list<absl::string_view> names) {
  std::erase_if(fields, [&](const HttpField& field) { return absl::c_linear_search(names, field.name); });
  return fields;
}

std::string QueryOf(const HttpFields& fields) {
  std::string query;
  for (const HttpField& field : fields) {
    if (!field.value.empty())
      absl::StrAppend(&query, query.empty() ? "?" : "&", UrlEscaped(field.name), "=", UrlEscaped(field.value));
  }
  return query;
}

std::string NextPageQuery(const HttpFields& fields, const std::string& token) {
  HttpFields next = Without(fields, {"page_token"});
  next.push_back({"page_token", token});
  return token.empty() ? "" : QueryOf(next);
}

}  // namespace wheelfarm
