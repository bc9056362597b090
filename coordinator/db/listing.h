// Filtering and paging, for every list alike.
#pragma once

#include <absl/status/statusor.h>

#include <limits>
#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "coordinator/db/sqlite.h"
#include "wheelfarm/v1/request.pb.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// Terms of a WHERE clause, each starting with " AND ".
struct SqlFilter {
  std::string terms;
  SqlValues values;
};

// A filter on the `specs` table for the fields that the request sets.
absl::StatusOr<SqlFilter> FilterSpecs(const v1::Request& request, const Catalog& catalog);

// Rows go by falling number, and a page starts below a number, so new rows never shift the later pages.
struct Page {
  static absl::StatusOr<Page> FromRequest(int size, const std::string& token);

  int64_t below = std::numeric_limits<int64_t>::max();
  int64_t size = 100;
};

struct PageOfNumbers {
  std::vector<int64_t> numbers;
  // Empty on the last page.
  std::string next_token;
};

class Database;

// `select` is "SELECT column FROM ...", with the tables that the filter names.
absl::StatusOr<PageOfNumbers> ListPage(Database& database, absl::string_view select, absl::string_view column,
                                       SqlFilter filter, const Page& page);

}  // namespace wheelfarm
