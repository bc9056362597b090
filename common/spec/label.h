// Writes and reads the local version label that tells the wheels of one release apart.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// Returns the wheel's local version label, such as "cu112.sm75.sm86.avx2.fma.h1a2b3c4d". The last part is the start of
// VariantId.
std::string VariantLabel(const v1::Spec& spec, const Catalog& catalog);

// Removes what the coordinator may append to a label so that no two wheels share a file name: ".rHEX" after a restore,
// and then ".bNUMBER". `label` may also be a whole version.
std::string StripLabelSuffix(std::string label);

// Returns the CPU features that a version's label names, or nothing if it is not one of the farm's labels.
std::optional<std::vector<std::string>> FeaturesInLabel(const std::string& version, const Catalog& catalog);

// Returns the spec's CPU features, without those that another of them implies.
std::vector<std::string> LeadingFeatures(const v1::Spec& spec, const Catalog& catalog);

}  // namespace wheelfarm
