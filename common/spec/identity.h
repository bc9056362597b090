// The names of a spec.
#pragma once

#include <string>

#include "common/spec/catalog.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// A SHA-256 over the fields that are set, by name. Protobuf's own encodings do not promise to stay the same.
std::string SpecId(const v1::Spec& spec);

// The wheel's local version label, such as "cu112.sm75.sm86.avx2.fma.h1a2b3c4d". The last part is a hash of all but
// the Python version, which the file name has anyway. So two specs never share a file name, and one pip line serves
// every Python of a variant.
std::string VariantLabel(const v1::Spec& spec, const Catalog& catalog);

inline bool IsImport(const v1::Spec& spec) { return spec.source().has_wheel_sha256(); }

// The digest of the tree or wheel that the spec starts from; empty if it is cloned instead.
inline const std::string& StoredSource(const v1::Spec& spec) {
  return IsImport(spec) ? spec.source().wheel_sha256() : spec.source().tree_sha256();
}

}  // namespace wheelfarm
