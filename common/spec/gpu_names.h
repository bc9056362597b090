#pragma once

#include <absl/strings/string_view.h>

#include <map>
#include <string>

#include "common/spec/catalog.h"

namespace wheelfarm {

// The capabilities that a GPU's or an architecture's name may mean, each with one GPU that has it. The name may be
// nvidia-smi's, or as short as "4090". More than one entry means that it is ambiguous.
std::map<int, std::string> GpusNamed(absl::string_view name, const Catalog& catalog);

}  // namespace wheelfarm
