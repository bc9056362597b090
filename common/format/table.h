#pragma once

#include <string>
#include <vector>

namespace wheelfarm {

using Row = std::vector<std::string>;

// Columns lined up with spaces. The cells are made printable.
std::string Table(const std::vector<Row>& rows);

}  // namespace wheelfarm
