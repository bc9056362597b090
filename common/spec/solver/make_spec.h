// From choices that are not refused to what a job needs.
#pragma once

#include <string>
#include <vector>

#include "common/spec/solver/choices.h"

namespace wheelfarm {

// The source is left unset if it is the catalog's own tree, which the caller has to pack.
v1::Spec MakeSpec(const Basis& basis, const ParsedRequest& request, const Choices& choices);

v1::Needs MakeNeeds(const Basis& basis, const ParsedRequest& request, const Choices& choices);

// The catalog's limits, less those on packages that the request names.
std::vector<std::string> PipConstraints(const Basis& basis, const ParsedRequest& request, const Choices& choices);

// Empty if there is none.
std::string PipExtra(const Basis& basis, const Choices& choices);

// A request for exactly this spec, which leaves nothing to choose. `typed` supplies the names of files.
v1::Request RequestFor(const v1::Spec& spec, const Basis& basis, const v1::Request& typed);

}  // namespace wheelfarm
