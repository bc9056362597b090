// Filtering and paging, which the lists of jobs, wheels and audit entries share.
#pragma once

#include <absl/status/statusor.h>

#include <limits>
#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "coordinator/db/database.h"
#include "wheelfarm/v1/request.pb.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// The terms of a WHERE clause, each starting with " AND ", and the values of their parameters. Code outside this folder
// only passes a filter on.
struct SqlFilter {
  std::string terms;
  SqlValues values;
};

// Returns a filter that passes the specs which match every field that the request sets.
absl::StatusOr<SqlFilter> FilterSpecs(const v1::Request& request, const Catalog& catalog);

// Narrows a filter to the rows that have `value` in that column, unless `value` is empty.
SqlFilter RestrictToValue(SqlFilter filter, absl::string_view column, const std::string& value);

// Which page of a list to return. Lists are in descending order of row id, and a page starts below an id, so new rows
// never shift the later pages.
struct PageRequest {
  // Reads a request's `page_size` and `page_token`. Fails with INVALID_ARGUMENT if either is malformed.
  static absl::StatusOr<PageRequest> FromRequest(int size, const std::string& token);

  int64_t below = std::numeric_limits<int64_t>::max();
  int64_t size = 100;
};

struct RowIdPage {
  std::vector<int64_t> row_ids;
  // This is empty on the last page.
  std::string next_token;
};

// Returns a page of the values of `column`. `select` is "SELECT column FROM ...", with every table that the filter
// names.
absl::StatusOr<RowIdPage> ListPage(Database& database, absl::string_view select, absl::string_view column,
                                   SqlFilter filter, const PageRequest& page);

}  // namespace wheelfarm
