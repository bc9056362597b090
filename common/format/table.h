#pragma once

#include <string>
#include <vector>

namespace wheelfarm {

using Row = std::vector<std::string>;

// Lines the columns up with spaces, and makes each cell printable.
std::string Table(const std::vector<Row>& rows);

}  // namespace wheelfarm
