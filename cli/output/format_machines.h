// Formats named machines, standing orders and the table of coverage as text for people.
#pragma once

#include <string>

#include "wheelfarm/v1/wheelhouse.pb.h"

namespace wheelfarm {

std::string FormatMachineTable(const v1::ListMachinesResponse& response);
std::string FormatOrderTable(const v1::ListOrdersResponse& response);

// Returns the table, and then a numbered note for each different reason or pip line in it.
std::string FormatCoverage(const v1::Coverage& table);

}  // namespace wheelfarm
