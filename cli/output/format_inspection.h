// Formats the results of `wheelfarm inspect` and `wheelfarm compare` as text for people.
#pragma once

#include <string>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/command.pb.h"
#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

std::string FormatInspection(const v1::Inspection& inspection, const Catalog& catalog);
std::string FormatComparison(const v1::Comparison& comparison);

// Returns what doctor found. The command for a better wheel is the last line, where a script can find it.
std::string FormatDoctorReport(const v1::DoctorReport& report);

}  // namespace wheelfarm
