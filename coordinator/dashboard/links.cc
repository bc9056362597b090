#include "coordinator/dashboard/links.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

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

HttpFields WithoutPaging(const HttpFields& fields) { return Without(fields, {"page_token", "newer"}); }

void AddPaging(const HttpFields& fields, const std::string& next_token, View& view) {
  const auto query = [&](std::vector<std::string> tokens) {
    HttpFields page = WithoutPaging(fields);
    if (tokens.empty()) return QueryOf(page).empty() ? "?" : QueryOf(page);
    page.push_back({"page_token", tokens.back()});
    tokens.pop_back();
    page.push_back({"newer", absl::StrJoin(tokens, ".")});
    return QueryOf(page);
  };
  std::vector<std::string> tokens = absl::StrSplit(FieldValue(fields, "newer"), '.', absl::SkipEmpty());
  if (const std::string own = FieldValue(fields, "page_token"); !own.empty()) {
    view["previous_page"] = query(tokens);
    tokens.push_back(own);
  }
  tokens.push_back(next_token);
  if (!next_token.empty()) view["next_page"] = query(tokens);
}

std::string JobLink(const v1::SubmitResponse& response) {
  const bool is_new = response.outcome() == v1::SubmitResponse::CREATED;
  return absl::StrCat("jobs/", response.job().id(),
                      QueryOf({{"outcome", is_new ? "" : v1::SubmitResponse::Outcome_Name(response.outcome())},
                               {"meanwhile", response.meanwhile().id()}}));
}

}  // namespace wheelfarm
