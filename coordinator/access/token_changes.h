// CreateToken and RevokeToken of farm.proto.
#pragma once

#include "coordinator/farm.h"

namespace wheelfarm {

absl::StatusOr<v1::CreateTokenResponse> CreateToken(const Farm& farm, const v1::CreateTokenRequest& request);
absl::StatusOr<v1::RevokeTokenResponse> RevokeToken(const Farm& farm, const std::string& name);

}  // namespace wheelfarm
