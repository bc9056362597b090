// CreateToken and RevokeToken of farm.proto.
#pragma once

#include "coordinator/services/services.h"

namespace wheelfarm {

absl::StatusOr<v1::CreateTokenResponse> CreateToken(const Services& farm, const v1::CreateTokenRequest& request);
absl::StatusOr<v1::RevokeTokenResponse> RevokeToken(const Services& farm, const std::string& name);

}  // namespace wheelfarm
