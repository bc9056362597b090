// A small certificate authority, for a lab that has none to issue the coordinator's TLS certificate.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/files.h"
#include "wheelfarm/v1/command.pb.h"

namespace wheelfarm {

// Issues a new certificate for the coordinator from the CA in `directory`, and first creates that CA if there is none.
// The certificate is valid for `hosts`, for the names in the certificate that it replaces, and for this machine's own
// names. Returns INVALID_ARGUMENT for a bad host, a directory that cannot be created, or a CA that cannot be used.
absl::StatusOr<v1::Certificates> MakeCertificates(const fs::path& directory, const std::vector<std::string>& hosts);

}  // namespace wheelfarm
