// Tells the administrator's URL of each job that ends: in order, and at least once.
#pragma once

#include "coordinator/services/services.h"

namespace wheelfarm {

// From now on, the transaction that ends a job also notes that it is to be announced. Call it before any can end.
absl::Status EnableWebhookOutbox(Database& database);

// Returns when the farm stops.
void RunWebhook(const Services& farm, const WebhookConfig& webhook);

}  // namespace wheelfarm
