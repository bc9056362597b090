// The ids of a spec, and what its source implies about it.
#pragma once

#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// This program reports this value in Worker.spec_edition.
inline constexpr int kSpecEdition = 1;

// Returns a SHA-256 over the names and values of the fields that are set. Protobuf's own encodings are not used,
// because they are not guaranteed to stay the same. Renaming a field changes the id.
std::string SpecId(const v1::Spec& spec);

// Hashes everything but the Python version, which a wheel's file name has anyway. One pip command therefore serves
// every Python of a variant.
std::string VariantId(v1::Spec spec);

// Hashes everything but the capabilities and CPU features. Wheels of one family can substitute for each other.
std::string FamilyId(v1::Spec spec);

// Returns 32 hex digits of a hash over `prefix` and the message's fields, which are encoded as for SpecId.
std::string ShortKey(const std::string& prefix, const google::protobuf::Message& message);

inline bool IsImport(const v1::Spec& spec) { return spec.source().has_wheel_sha256(); }

// Returns whether the build runs a user's own source, patches or Bazel flags.
bool RunsUserCode(const v1::Spec& spec);

// Returns whether the spec builds the catalog's source unchanged, with none of a user's code, flags or requirements.
bool IsReleaseBuild(const v1::Spec& spec);

// Returns whether the spec starts from files that a user uploaded: patches, a source tree or a wheel.
bool HasUploadedCode(const v1::Spec& spec);

// Returns the digests of the stored tree, wheel and patches that the spec starts from.
std::vector<std::string> StoredInputs(const v1::Spec& spec);

// Returns whether `ref` is a full commit id, in lower case.
bool IsCommitId(absl::string_view ref);

// Returns whether the source and every git requirement name a commit or a release, rather than a ref that may move.
bool IsPinned(const v1::Spec& spec);

}  // namespace wheelfarm
