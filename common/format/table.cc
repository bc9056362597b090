#include "common/format/table.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <map>

#include "common/base/text.h"

namespace wheelfarm {

std::string Table(const std::vector<Row>& rows) {
  constexpr std::size_t kMaxCellBytes = 100'000;
  std::map<std::size_t, std::size_t> widths;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      absl::StrAppendFormat(&line, "%-*s  ", column + 1 == row.size() ? 0 : widths[column],
                            PrintableLine(row[column], kMaxCellBytes));
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

}  // namespace wheelfarm
