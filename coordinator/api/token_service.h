#pragma once

#include "coordinator/auth/rate_limiter.h"
#include "coordinator/auth/tokens.h"
#include "coordinator/scheduler/scheduler.h"

namespace wheelfarm {

// Implements CreateToken, RevokeToken and ListTokens of farm.proto. When a token is replaced or revoked, or expires,
// the calls and attempts that used it end. It is thread-safe.
class TokenService {
 public:
  // `ca_pem` is empty if the coordinator has no CA of its own.
  TokenService(std::string public_url, std::string ca_pem, Tokens& tokens, RateLimiter& limiter, Scheduler& scheduler)
      : public_url_(std::move(public_url)),
        ca_pem_(std::move(ca_pem)),
        tokens_(tokens),
        limiter_(limiter),
        scheduler_(scheduler) {}

  absl::StatusOr<v1::CreateTokenResponse> Create(const v1::CreateTokenRequest& request) const;
  absl::StatusOr<v1::RevokeTokenResponse> Revoke(const std::string& name) const;
  v1::ListTokensResponse List() const;

  // Ends the use of the tokens that expired after `from`, up to `to`.
  absl::Status EndExpired(absl::Time from, absl::Time to) const;

  // Returns the token's name if `text` is a token's secret, and otherwise `text`.
  std::string NameOf(const std::string& text) const;

 private:
  absl::Status EndUseOf(const std::string& name) const;

  const std::string public_url_;
  const std::string ca_pem_;
  Tokens& tokens_;
  RateLimiter& limiter_;
  Scheduler& scheduler_;
};

}  // namespace wheelfarm
