#pragma once

#include <string>

#include "common/base/cancellation.h"
#include "coordinator/artifacts/wheel_repository.h"
#include "coordinator/config/config.h"

namespace wheelfarm {

// Tells the administrator's URL of each job that ends: in order, and at least once. It sends what EnableWebhookOutbox
// has the database collect.
class WebhookSender {
 public:
  WebhookSender(const WebhookConfig& config, std::string public_url, Database& database, const WheelRepository& wheels)
      : config_(config), public_url_(std::move(public_url)), database_(database), wheels_(wheels) {}

  // Sends until `stop` is cancelled.
  void Run(const CancellationToken& stop) const;

  // Sends the first job of the outbox. Returns NOT_FOUND if it is empty, and UNAVAILABLE if another try may work.
  absl::Status DeliverNext(const CancellationToken& stop) const;

 private:
  const WebhookConfig& config_;
  const std::string public_url_;
  Database& database_;
  const WheelRepository& wheels_;
};

}  // namespace wheelfarm
