// Turns standing orders into the columns of the table of coverage. These are pure functions.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "coordinator/lab/lab.h"

namespace wheelfarm {

inline constexpr std::size_t kMaxColumns = 100;

// One release with one set of settings, which may be ordered for some machines.
struct Column {
  // Columns that have equal titles have equal requests.
  std::string title;
  // The request names no machine.
  v1::Request request;
  const Project* project = nullptr;
  // The request has settings besides the release and Python, so only a wheel with those settings fulfils it.
  bool has_settings = false;
  std::vector<const v1::Order*> orders;
};

// Returns a column for each of the order's releases, and for each series of its ranges. Their `orders` are empty.
// Returns INVALID_ARGUMENT if the order is malformed, or is not for release builds.
absl::StatusOr<std::vector<Column>> ColumnsOfOrder(const v1::Order& order, const Catalog& catalog);

// Returns the columns of all the lab's orders, which point into `lab`. An order that the catalog no longer understands
// is left out, and `problems` gets its error.
std::vector<Column> OrderedColumns(const Lab& lab, const Catalog& catalog, absl::Status& problems);

}  // namespace wheelfarm
